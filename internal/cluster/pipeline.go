package cluster

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// pipeline produces batches on every core, and consumes them in order as they are ready.
// Most of loading is waiting for pods to arrive from memory, which cores do side by side.
type pipeline struct {
	ctx     context.Context
	items   int
	ready   []chan struct{} // by batch
	workers sync.WaitGroup
}

// produce starts a goroutine per core, each with a function of its own from newWorker.
func produce(ctx context.Context, items int, newWorker func() func(from, to int)) *pipeline {
	p := &pipeline{ctx: ctx, items: items}
	for range (items + loadBatch - 1) / loadBatch {
		p.ready = append(p.ready, make(chan struct{}))
	}
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), len(p.ready)) {
		work := newWorker()
		p.workers.Go(func() {
			for batch := int(next.Add(1) - 1); batch < len(p.ready); batch = int(next.Add(1) - 1) {
				if ctx.Err() == nil {
					work(p.bounds(batch))
				}
				close(p.ready[batch])
			}
		})
	}
	return p
}

func (p *pipeline) bounds(batch int) (from, to int) {
	return batch * loadBatch, min(p.items, (batch+1)*loadBatch)
}

// consume calls use for each batch until one fails, and waits for the workers.
func (p *pipeline) consume(use func(from, to int) error) error {
	defer p.workers.Wait()
	for batch, ready := range p.ready {
		<-ready
		if p.ctx.Err() != nil {
			return p.ctx.Err()
		}
		if err := use(p.bounds(batch)); err != nil {
			return err
		}
	}
	return nil
}
