package labels_test

import (
	"flag"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/labels"
)

// Property tests use a fixed seed unless -rapid.seed or RAPID_SEED gives another.
func TestMain(m *testing.M) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	m.Run()
}

type set = map[string]string

var (
	genKey   = rapid.SampledFrom([]string{"a", "b", "c"})
	genValue = rapid.SampledFrom([]string{"", "x", "1", "01", "2", "10"})
	genSet   = rapid.MapOf(genKey, genValue)

	// genSets has lengths on both sides of the end of a bitset's word.
	genSets = rapid.Custom(func(t *rapid.T) []set {
		n := rapid.SampledFrom([]int{0, 1, 5, 63, 64, 65, 130}).Draw(t, "length")
		return rapid.SliceOfN(genSet, n, n).Draw(t, "sets")
	})
	genSelector = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) labels.Requirement {
		operators := []labels.Operator{labels.In, labels.NotIn, labels.Gt, labels.Lt, labels.Exists, labels.DoesNotExist, "Near"}
		return labels.Requirement{
			Key:      genKey.Draw(t, "key"),
			Operator: rapid.SampledFrom(operators).Draw(t, "operator"),
			Values:   rapid.SliceOfN(genValue, 0, 2).Draw(t, "values"),
		}
	}), 0, 3)
)

func TestSelectAgreesWithMatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sets := genSets.Draw(t, "sets")
		index := labels.NewIndex(sets)
		for _, s := range rapid.SliceOfN(genSelector, 20, 20).Draw(t, "selectors") {
			var want []int
			for i := range sets {
				if labels.Selector(s).Matches(sets[i]) {
					want = append(want, i)
				}
			}
			got := index.Select(s)
			if diff := cmp.Diff(want, slices.Collect(got.All())); diff != "" || got.Count() != len(want) {
				t.Fatalf("%v: count %d; (-want +got):\n%s", labels.Selector(s), got.Count(), diff)
			}
			clear(got) // the caller owns it: later answers must not suffer
		}
	})
}

func TestDomains(t *testing.T) {
	sets := []set{{"zone": "b"}, nil, {"zone": ""}, {"zone": "b"}}
	index := labels.NewIndex(sets)
	slices.Reverse(sets)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			domain, values := index.Domains("zone")
			if diff := cmp.Diff([]int32{0, -1, 1, 0}, domain) + cmp.Diff([]string{"b", ""}, values); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			clear(domain)
			clear(values)
		})
	}
	wg.Wait()
}

func TestMatches(t *testing.T) {
	node := set{"n": "10", "text": "x", "empty": ""}
	for _, c := range []struct {
		key      string
		operator labels.Operator
		values   []string
		want     bool
	}{
		{"text", labels.In, []string{"y", "x"}, true},
		{"text", labels.In, nil, false},
		{"empty", labels.In, []string{""}, true},
		{"absent", labels.In, []string{""}, false},
		{"absent", labels.NotIn, []string{""}, true},
		{"text", labels.NotIn, []string{"x"}, false},
		{"empty", labels.Exists, nil, true},
		{"empty", labels.DoesNotExist, nil, false},
		{"n", labels.Gt, []string{"9"}, true},
		{"n", labels.Gt, []string{"10"}, false},
		{"n", labels.Lt, []string{"10"}, false},
		{"n", labels.Lt, []string{"11"}, true},
		{"n", labels.Gt, []string{"1", "2"}, false},
		{"n", labels.Gt, []string{"x"}, false},
		{"text", labels.Lt, []string{"1"}, false},
		{"absent", labels.Lt, []string{"1"}, false},
		{"text", "Near", []string{"x"}, false},
	} {
		if s := (labels.Selector{{Key: c.key, Operator: c.operator, Values: c.values}}); s.Matches(node) != c.want {
			t.Errorf("%v: want %v", s, c.want)
		}
	}
}

func TestStringTellsSelectorsApart(t *testing.T) {
	seen := map[string]bool{}
	for _, values := range [][]string{nil, {""}, {"", ""}, {"a b"}, {"a", "b"}, {`a" "b`}} {
		text := labels.Selector{{Key: "k", Operator: labels.In, Values: values}}.String()
		if seen[text] {
			t.Errorf("two selectors read %s", text)
		}
		seen[text] = true
	}
}

func TestBitsetOperations(t *testing.T) {
	const n = 130
	genMembers := rapid.SliceOf(rapid.IntRange(0, n-1))
	build := func(members []int) labels.Bitset {
		b := labels.NewBitset(n)
		for _, i := range members {
			b.Add(i)
		}
		return b
	}
	rapid.Check(t, func(t *rapid.T) {
		left, right := genMembers.Draw(t, "left"), genMembers.Draw(t, "right")
		a, b := build(left), build(right)
		and, andNot, or := a.Clone(), a.Clone(), a.Clone()
		and.And(b)
		andNot.AndNot(b)
		or.Or(b)
		for i := range n {
			l, r := slices.Contains(left, i), slices.Contains(right, i)
			if a.Has(i) != l || and.Has(i) != (l && r) || andNot.Has(i) != (l && !r) || or.Has(i) != (l || r) {
				t.Fatalf("wrong at position %d", i)
			}
		}
		for first := range a.All() {
			if first != slices.Min(left) {
				t.Fatalf("All begins at %d", first)
			}
			break
		}
	})
}
