// Package parallel shares a long loop among the cores.
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Light is how many items are worth handing to a core, if each takes a few reads of memory.
const Light = 2048

// loop hands out the ranges of a loop in order, each once.
type loop struct {
	items, share int
	next         atomic.Int64
	helpers      sync.WaitGroup
}

func (l *loop) ranges() int { return (l.items + l.share - 1) / l.share }

func (l *loop) bounds(i int) (from, to int) { return i * l.share, min((i+1)*l.share, l.items) }

// take returns the number of a range that nobody has had.
func (l *loop) take() (i int, ok bool) {
	i = int(l.next.Add(1) - 1)
	return i, i < l.ranges()
}

// help starts a goroutine for each other core that there is work for.
func (l *loop) help(work func()) {
	for range min(runtime.GOMAXPROCS(0), l.ranges()) - 1 {
		l.helpers.Go(work)
	}
}

// Ranges calls work for the ranges of so many items that make up 0 to n, and waits for them all. Once
// the context has ended it leaves out the rest, unless there is only one.
func Ranges(ctx context.Context, n, share int, work func(from, to int)) {
	if n <= share {
		work(0, n)
		return
	}
	l := &loop{items: n, share: share}
	run := func() {
		for i, ok := l.take(); ok && ctx.Err() == nil; i, ok = l.take() {
			work(l.bounds(i))
		}
	}
	l.help(run)
	run()
	l.helpers.Wait()
}

// Pipeline produces something for each range of a loop on every core, and consumes it in order.
type Pipeline[T any] struct {
	loop
	ctx         context.Context
	newProducer func() func(from, to int) T
	products    []chan T // by range
}

// Produce starts on the other cores, each with a function of its own from newProducer. The caller
// must go on to consume, or to wait.
func Produce[T any](ctx context.Context, n, share int, newProducer func() func(from, to int) T) *Pipeline[T] {
	p := &Pipeline[T]{loop: loop{items: n, share: share}, ctx: ctx, newProducer: newProducer}
	for range p.ranges() {
		p.products = append(p.products, make(chan T, 1))
	}
	p.help(func() {
		p.produceWhile(newProducer(), func() bool { return true })
	})
	return p
}

// produceWhile takes one range after another while they are wanted. Once the context has ended it skips them.
func (p *Pipeline[T]) produceWhile(produce func(from, to int) T, wanted func() bool) {
	for wanted() {
		switch i, ok := p.take(); {
		case !ok:
			return
		case p.ctx.Err() == nil:
			p.products[i] <- produce(p.bounds(i))
		default:
			close(p.products[i])
		}
	}
}

// Wait returns once the other cores have stopped.
func (p *Pipeline[T]) Wait() { p.helpers.Wait() }

// Consume calls use for each product until one fails, and produces while it would have to wait.
func (p *Pipeline[T]) Consume(use func(T) error) error {
	defer p.Wait()
	produce := p.newProducer()
	for _, ready := range p.products {
		p.produceWhile(produce, func() bool { return len(ready) == 0 })
		product := <-ready
		if err := p.ctx.Err(); err != nil {
			return err
		}
		if err := use(product); err != nil {
			return err
		}
	}
	return nil
}
