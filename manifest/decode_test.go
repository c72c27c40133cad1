package manifest

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/randfill"
)

func TestEveryFieldIsDecodedAsByTheAPIServer(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.1).NumElements(1, 1).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(1e6), resource.DecimalSI)
		},
		func(f *metav1.FieldsV1, _ randfill.Continue) { f.SetRawString(`{"f:spec":{}}`) },
		func(r *runtime.RawExtension, _ randfill.Continue) { r.Raw = []byte(`{"a":[1]}`) })
	for i := range kinds {
		k := &kinds[i]
		for n := 0; n < 5 && !k.custom; n++ {
			object, want := reflect.New(k.shape).Interface(), reflect.New(k.shape).Interface()
			filler.Fill(object)
			text, err := json.Marshal(object)
			if err == nil {
				err = kjson.UnmarshalCaseSensitivePreserveInts(text, want)
			}
			if err != nil {
				t.Fatal(err)
			}
			e := &entry{kind: k}
			if err := new(decoder).unmarshal(e, value{data: text}); err != nil || e.notes != nil {
				t.Fatal(k.name, err, e.notes)
			}
			if !reflect.DeepEqual(want, e.object) {
				t.Fatalf("%s (-want +got):\n%s", k.name, cmp.Diff(want, e.object))
			}
		}
	}
}
