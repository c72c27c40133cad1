package problem

import (
	"maps"

	"github.com/flowsched/flowsched/internal/cluster"
)

// keptEntries is the most entries that a map may have had to be kept, as clearing it costs that many.
const keptEntries = 512

// tables are the look-ups of one compilation. Those of a small one are emptied and used again,
// to spare each round their growth. See BenchmarkArrivals.
type tables struct {
	shapeByKey    map[string]*shape
	shapeBySource map[shapeSource]*shape
	classes       map[classKey]*Class // but the first of each shape
	nodeSets      map[nodeSetKey]*NodeSet
	counters      map[string]int32
	topologies    map[string]*cluster.Topology
	matcher       matcher
	counted       []*cluster.Pod // by the counter being made
}

// renew leaves an empty map.
func renew[K comparable, V any](m *map[K]V) {
	if *m == nil || len(*m) > keptEntries {
		*m = map[K]V{}
	}
	clear(*m)
}

// grown returns a copy of a map with room for so many entries.
func grown[K comparable, V any](m map[K]V, entries int) map[K]V {
	larger := make(map[K]V, entries)
	maps.Copy(larger, m)
	return larger
}

func (t *tables) emptyTables() {
	renew(&t.shapeByKey)
	renew(&t.shapeBySource)
	renew(&t.classes)
	renew(&t.nodeSets)
	renew(&t.counters)
	renew(&t.topologies)
	t.matcher.reset()
}
