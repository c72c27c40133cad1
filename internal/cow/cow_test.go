package cow_test

import (
	"flag"
	"maps"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/cow"
)

// Property tests use a fixed seed unless -rapid.seed or RAPID_SEED gives another.
func TestMain(m *testing.M) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	m.Run()
}

const maxForks = 5

// Keys are written in runs, so that shards come to hold several each.
func drawRun(t *rapid.T) (from, to int) {
	from = rapid.IntRange(0, 40).Draw(t, "from")
	return from, from + rapid.SampledFrom([]int{1, 2, 10, 400}).Draw(t, "length")
}

func TestMapForksBehaveLikeClones(t *testing.T) {
	type pair struct {
		got  cow.Map[int, int]
		want map[int]int
	}
	rapid.Check(t, func(t *rapid.T) {
		pairs, version := []*pair{{want: map[int]int{}}}, 0
		pick := func(t *rapid.T) *pair { return pairs[rapid.IntRange(0, len(pairs)-1).Draw(t, "map")] }
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				p := pick(t)
				version++
				for key, end := drawRun(t); key < end; key++ {
					p.got.Set(key, version)
					p.want[key] = version
				}
			},
			"delete": func(t *rapid.T) {
				p := pick(t)
				for key, end := drawRun(t); key < end; key++ {
					p.got.Delete(key)
					delete(p.want, key)
				}
			},
			"fork": func(t *rapid.T) {
				p := pick(t)
				pairs = append(pairs[max(0, len(pairs)+1-maxForks):], &pair{p.got.Fork(), maps.Clone(p.want)})
			},
			"": func(t *rapid.T) {
				for i, p := range pairs {
					if got := maps.Collect(p.got.All()); !maps.Equal(got, p.want) || p.got.Len() != len(p.want) {
						t.Fatalf("map %d: got %v of length %d, want %v", i, got, p.got.Len(), p.want)
					}
					for key := range 50 {
						if got := p.got.Get(key); got != p.want[key] {
							t.Fatalf("map %d, key %d: got %d, want %d", i, key, got, p.want[key])
						}
					}
				}
			},
		})
	})
}

func TestMultimapForksBehaveLikeClones(t *testing.T) {
	type entry struct{ key, member int }
	type pair struct {
		got  cow.Multimap[int, int]
		want map[entry]bool
	}
	rapid.Check(t, func(t *rapid.T) {
		pairs := []*pair{{want: map[entry]bool{}}}
		pick := func(t *rapid.T) *pair { return pairs[rapid.IntRange(0, len(pairs)-1).Draw(t, "map")] }
		drawEntry := func(t *rapid.T) entry {
			return entry{rapid.IntRange(0, 1).Draw(t, "key"), rapid.IntRange(0, 2).Draw(t, "member")}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				p, e := pick(t), drawEntry(t)
				if !p.want[e] {
					p.got.Add(e.key, e.member, e.member)
				}
				p.want[e] = true
			},
			"remove": func(t *rapid.T) {
				p, e := pick(t), drawEntry(t)
				p.got.Remove(e.key, e.member)
				delete(p.want, e)
			},
			"fork": func(t *rapid.T) {
				p := pick(t)
				pairs = append(pairs[max(0, len(pairs)+1-maxForks):], &pair{p.got.Fork(), maps.Clone(p.want)})
			},
			"": func(t *rapid.T) {
				for i, p := range pairs {
					got, keys := map[entry]bool{}, map[int]bool{}
					for e := range p.want {
						keys[e.key] = true
					}
					for key := range 2 {
						for _, member := range p.got.Members(key) {
							got[entry{key, member}] = true
						}
					}
					if !maps.Equal(got, p.want) {
						t.Fatalf("map %d: got %v, want %v", i, got, p.want)
					}
					if got := slices.Sorted(p.got.Keys()); !slices.Equal(got, slices.Sorted(maps.Keys(keys))) || p.got.Len() != len(keys) {
						t.Fatalf("map %d: got keys %v and length %d, want %v", i, got, p.got.Len(), keys)
					}
				}
			},
		})
	})
}

// So many removals from the front give a set its index, and then shrink it.
func TestALongSetLosesOnlyWhatIsRemoved(t *testing.T) {
	const members = 2000
	var m cow.Multimap[int, int]
	want := map[int]bool{}
	for member := range members {
		m.Add(0, member)
		want[member] = true
	}
	for member := range 2 * members {
		if member < members && member%3 == 0 {
			m.Add(0, members+member)
			want[members+member] = true
		}
		if last := m.Remove(0, member); last != (want[member] && len(want) == 1) {
			t.Fatalf("removing %d of %d members: last is %t", member, len(want), last)
		}
		delete(want, member)
		if member%100 == 0 && !slices.Equal(slices.Sorted(slices.Values(m.Members(0))), slices.Sorted(maps.Keys(want))) {
			t.Fatalf("wrong members after removing %d", member)
		}
	}
	if m.Len() != 0 {
		t.Errorf("%d keys are left", m.Len())
	}
}

// Under the race detector this fails if a write reaches memory that forks share.
func TestForksMayBeUsedConcurrently(t *testing.T) {
	const keys = 1000
	original := new(cow.Multimap[int, int])
	for key := range keys {
		original.Add(key, -1)
		original.Add(key, -2)
	}
	var wg sync.WaitGroup
	for id, m := range []*cow.Multimap[int, int]{original, new(original.Fork()), new(original.Fork())} {
		wg.Go(func() {
			for key := range keys {
				m.Remove(key, -1)
				m.Add(key, id)
			}
			for key := range m.Keys() {
				if got := slices.Sorted(slices.Values(m.Members(key))); !slices.Equal(got, []int{-2, id}) {
					t.Errorf("fork %d, key %d: got %v", id, key, got)
					break
				}
			}
		})
	}
	wg.Wait()
}

func TestALargeMapKeepsItsEntriesAndItsForks(t *testing.T) {
	const size = 300_000 // which is past where it takes more shards
	var grown, filled cow.Map[int, int]
	var early cow.Map[int, int]
	keys, want := make([]int, size), map[int]int{}
	for key := range size {
		if key == size/2 {
			early = grown.Fork()
		}
		grown.Set(key, key)
		keys[key], want[key] = key, key
	}
	filled.Fill(t.Context(), append(keys, 7), append(keys, 7))
	for name, m := range map[string]*cow.Map[int, int]{"grown": &grown, "filled": &filled} {
		if m.Len() != size || m.Get(size-1) != size-1 || !maps.Equal(maps.Collect(m.All()), want) {
			t.Errorf("the %s map has %d entries, or the wrong ones", name, m.Len())
		}
	}
	if early.Len() != size/2 || early.Get(size/2) != 0 || early.Get(9) != 9 {
		t.Errorf("the fork has changed: it has %d entries", early.Len())
	}
}
