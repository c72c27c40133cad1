package profile

import "github.com/flowsched/flowsched/labels"

// always is the number of the test that every node passes.
const always = 0

// testIndex holds the numbers of label tests, by key.
type testIndex map[string]*keyTests

type keyTests struct {
	anyValue int
	byValue  map[string]int
}

// test returns the number of the test for key, with that value unless it is nil.
func (r *Rules) test(index testIndex, key, value *string) int {
	if key == nil {
		return always
	}
	tests := index[*key]
	if tests == nil {
		r.lastTest++
		tests = &keyTests{anyValue: r.lastTest, byValue: map[string]int{}}
		index[*key] = tests
	}
	if value == nil {
		return tests.anyValue
	}
	if _, known := tests.byValue[*value]; !known {
		r.lastTest++
		tests.byValue[*value] = r.lastTest
	}
	return tests.byValue[*value]
}

// mark adds to passed the tests that a label set meets.
func (index testIndex) mark(passed labels.Bitset, set map[string]string) {
	for key, value := range set {
		if tests := index[key]; tests != nil {
			passed.Add(tests.anyValue)
			passed.Add(tests.byValue[value]) // always, for a value that no rule names
		}
	}
}
