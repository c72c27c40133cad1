package model_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flowsched/flowsched/internal/model"
)

func TestSortByKeyAgreesWithComparing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{0, 255, 256, 5000} {
		for _, bytes := range []uint64{0xffffff, 0xff_0000_ffff_0000, 1<<64 - 1} {
			items := make([]model.Keyed[uint64], n)
			for i := range items {
				key := random.Uint64() & bytes
				items[i] = model.Keyed[uint64]{Key: key, Item: ^key}
			}
			want := slices.SortedFunc(slices.Values(items), func(a, b model.Keyed[uint64]) int { return cmp.Compare(a.Key, b.Key) })
			if !slices.Equal(model.SortByKey(items), want) {
				t.Errorf("%d keys within %#x are not sorted", n, bytes)
			}
		}
	}
}
