package labels_test

import (
	"fmt"
	"log"
	"slices"

	"github.com/flowsched/flowsched/labels"
)

func Example() {
	nodes := labels.NewIndex([]map[string]string{
		{"zone": "a", "gpus": "8"},
		{"zone": "b", "gpus": "2"},
		{"zone": "b", "gpus": "4", "spot": ""},
		{"zone": "b", "gpus": "4"},
	})
	wanted := labels.Selector{
		{Key: "gpus", Operator: labels.Gt, Values: []string{"2"}},
		{Key: "spot", Operator: labels.DoesNotExist},
	}
	fmt.Println(wanted, "->", slices.Collect(nodes.Select(wanted).All()))
	fmt.Println(nodes.Domains("zone"))
	// Output:
	// "gpus" Gt ["2"], "spot" DoesNotExist -> [0 3]
	// [0 1 1 1] [a b]
}

func ExampleEdits() {
	edits := labels.Edits{labels.Add("tier", "gold"), labels.Delete("spot")}

	fmt.Println(edits.Apply(map[string]string{"zone": "a", "spot": ""}, labels.Strict))

	_, _, err := edits.Apply(map[string]string{"zone": "a"}, labels.Strict)
	fmt.Println(err)

	patch, err := edits.MergePatch()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(patch))
	// Output:
	// map[tier:gold zone:a] [spot tier] <nil>
	// edit 1 ("delete" of key "spot"): label does not exist
	// {"metadata":{"labels":{"spot":null,"tier":"gold"}}}
}

// The nodes that match one selector and not another, without a second look at any label.
func ExampleBitset() {
	nodes := labels.NewIndex([]map[string]string{{"gpu": "a100"}, {"gpu": "a100", "spot": ""}, {}})
	left := labels.FullBitset(nodes.Len())
	left.And(nodes.Select(labels.Selector{labels.Requirement{Key: "gpu", Operator: labels.Exists}}))
	left.AndNot(nodes.Select(labels.Selector{{Key: "spot", Operator: labels.Exists}}))
	fmt.Println(slices.Collect(left.All()))
	left.Remove(0) // once it is taken
	fmt.Println(left.Count())
	// Output:
	// [0]
	// 0
}
