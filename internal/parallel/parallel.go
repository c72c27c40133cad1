// Package parallel shares a long loop among the cores.
package parallel

import (
	"runtime"
	"sync"
)

// leastShare is the fewest items that are worth a goroutine.
const leastShare = 2048

// Ranges calls work for disjoint ranges that make up 0 to n, and waits for them all.
func Ranges(n int, work func(from, to int)) {
	if n < 2*leastShare {
		work(0, n)
		return
	}
	var others sync.WaitGroup
	parts := min(n/leastShare, runtime.GOMAXPROCS(0))
	for part := 1; part < parts; part++ {
		others.Go(func() { work(n/parts*part+n%parts, n/parts*(part+1)+n%parts) })
	}
	work(0, n/parts+n%parts)
	others.Wait()
}
