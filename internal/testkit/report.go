package testkit

import (
	"encoding/json"
	"flag"
	"reflect"
	"strconv"
	"strings"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/model"
)

// Seed is for TestMain, before flags are parsed. It makes property tests run the
// same number of the same cases each time, unless -rapid.checks or -rapid.seed says otherwise.
func Seed(checks int) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err) // rapid registers these flags when it is imported
		}
	}
}

// Draw draws a cluster so that a failing test prints its objects, one to a line,
// instead of their addresses.
func Draw(t *rapid.T, clusters *rapid.Generator[*model.Snapshot]) *model.Snapshot {
	return rapid.Map(clusters, func(s *model.Snapshot) printable { return printable{s} }).Draw(t, "cluster").Snapshot
}

type printable struct{ *model.Snapshot }

func (p printable) GoString() string {
	var b strings.Builder
	for field, list := range reflect.ValueOf(*p.Snapshot).Fields() {
		for _, obj := range list.Seq2() {
			line, err := json.Marshal(obj.Interface())
			if err != nil {
				line = []byte(err.Error())
			}
			b.WriteString("\n" + field.Type.Elem().Elem().Name() + " " + string(line))
		}
	}
	return b.String()
}
