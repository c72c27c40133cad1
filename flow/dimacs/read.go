// Package dimacs reads and writes min-cost-flow problems in the format of the first
// DIMACS implementation challenge:
//
//	c a comment
//	p min NODES ARCS
//	n NODE SUPPLY
//	a FROM TO LOWER CAPACITY COST
//
// DIMACS numbers nodes from 1 and package flow from 0, so node k of a file is
// flow.Node(k-1). Arcs keep the order of the file.
package dimacs

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/flowsched/flowsched/flow"
)

const (
	maxLine = 1 << 20

	// A file may declare this many more nodes than its lines could mention.
	maxUnmentioned = 1 << 20
)

// Error is a fault in the input, or a failure to read it.
type Error struct {
	Line int // counted from 1
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("dimacs: line %d: %v", e.Line, e.Err) }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// Read parses a problem. Any error is an [*Error].
//
// The memory that it takes depends on the length of the input and never on what
// the problem line claims: it refuses more than [flow.MaxSize] nodes or arcs, and
// a node count over a million beyond what the other lines could mention.
func Read(r io.Reader) (*flow.Graph, error) {
	p := parser{supply: map[flow.Node]int64{}}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		p.line++
		if err := p.parse(lines.Bytes()); err != nil {
			return nil, &Error{p.line, err}
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, &Error{p.line + 1, lines.Err()}
	case p.header == 0:
		return nil, &Error{p.line + 1, errors.New(`no "p min NODES ARCS" line`)}
	case len(p.arcs) != p.numArcs:
		return nil, &Error{p.header, fmt.Errorf("%d arcs declared, but %d found", p.numArcs, len(p.arcs))}
	case p.numNodes > maxUnmentioned+len(p.supply)+2*len(p.arcs):
		return nil, &Error{p.header, fmt.Errorf("%d nodes declared, of which over %d are never mentioned", p.numNodes, maxUnmentioned)}
	}

	g := new(flow.Graph)
	for u := range flow.Node(p.numNodes) {
		g.AddNode(p.supply[u])
	}
	for _, e := range p.arcs {
		g.SetLower(g.AddArc(e.From, e.To, e.Capacity, e.Cost), e.Lower)
	}
	return g, nil
}

type parser struct {
	line, header      int // header is the number of the problem line, or 0
	numNodes, numArcs int
	supply            map[flow.Node]int64
	arcs              []flow.ArcSpec
	fields            [][]byte
	numbers           [5]int64
}

func (p *parser) parse(line []byte) error {
	line = bytes.TrimSpace(line)
	if len(line) == 0 || line[0] == 'c' {
		return nil
	}
	p.fields = p.fields[:0]
	for field := range bytes.FieldsSeq(line) {
		p.fields = append(p.fields, field)
	}
	switch kind := string(p.fields[0]); {
	case kind == "p":
		return p.problem()
	case kind != "n" && kind != "a":
		return fmt.Errorf("unknown kind of line %.20q", p.fields[0])
	case p.header == 0:
		return errors.New(`want "p min NODES ARCS" first`)
	case kind == "n":
		return p.node()
	}
	return p.arc()
}

func (p *parser) problem() error {
	if p.header != 0 {
		return fmt.Errorf("a second problem line, after line %d", p.header)
	}
	if len(p.fields) != 4 || string(p.fields[1]) != "min" {
		return errors.New(`want "p min NODES ARCS"`)
	}
	x, err := p.integers(p.fields[2:])
	if err != nil {
		return err
	}
	if min(x[0], x[1]) < 0 || max(x[0], x[1]) > flow.MaxSize {
		return fmt.Errorf("%d nodes and %d arcs: want 0 to %d of each", x[0], x[1], flow.MaxSize)
	}
	p.header, p.numNodes, p.numArcs = p.line, int(x[0]), int(x[1])
	return nil
}

func (p *parser) node() error {
	if len(p.fields) != 3 {
		return errors.New(`want "n NODE SUPPLY"`)
	}
	x, err := p.integers(p.fields[1:])
	if err != nil {
		return err
	}
	if err := p.checkNodes(x[:1]); err != nil {
		return err
	}
	u := flow.Node(x[0] - 1)
	if _, twice := p.supply[u]; twice {
		return fmt.Errorf("a second supply for node %d", x[0])
	}
	p.supply[u] = x[1]
	return nil
}

func (p *parser) arc() error {
	if len(p.fields) != 6 {
		return errors.New(`want "a FROM TO LOWER CAPACITY COST"`)
	}
	if len(p.arcs) == p.numArcs {
		return fmt.Errorf("more than the %d arcs declared", p.numArcs)
	}
	x, err := p.integers(p.fields[1:])
	if err != nil {
		return err
	}
	if err := p.checkNodes(x[:2]); err != nil {
		return err
	}
	if x[3] < x[2] {
		return fmt.Errorf("capacity %d is below lower bound %d", x[3], x[2])
	}
	p.arcs = append(p.arcs, flow.ArcSpec{From: flow.Node(x[0] - 1), To: flow.Node(x[1] - 1), Lower: x[2], Capacity: x[3], Cost: x[4]})
	return nil
}

func (p *parser) integers(fields [][]byte) ([]int64, error) {
	for i, field := range fields {
		x, err := strconv.ParseInt(string(field), 10, 64)
		if errors.Is(err, strconv.ErrRange) {
			return nil, fmt.Errorf("%.30q would overflow 64 bits", field)
		} else if err != nil {
			return nil, fmt.Errorf("%.30q is not an integer", field)
		}
		p.numbers[i] = x
	}
	return p.numbers[:len(fields)], nil
}

func (p *parser) checkNodes(ids []int64) error {
	for _, id := range ids {
		if id < 1 || id > int64(p.numNodes) {
			return fmt.Errorf("node %d is not between 1 and %d", id, p.numNodes)
		}
	}
	return nil
}
