package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlToJSON converts one document, which starts on the given line of its file.
//
// It gives what sigs.k8s.io/yaml gives kubectl, but works from the syntax tree, for
// two reasons: aliases are expanded against a budget in bytes, and a key that is
// given twice reaches the check for dropped fields.
func yamlToJSON(text []byte, line int) ([]byte, error) {
	var root, surplus yaml.Node
	parser := yaml.NewDecoder(bytes.NewReader(text))
	if err := parser.Decode(&root); err != nil {
		return nil, relocate(err, line)
	}
	if err := parser.Decode(&surplus); err != io.EOF {
		return nil, relocate(cmp.Or(err, errors.New("lines must end in LF or CRLF")), line)
	}
	c := converter{out: make([]byte, 0, len(text)), budget: min(maxAliasGrowth*len(text), 2*len(text)+maxAliasBytes)}
	err := c.value(root.Content[0], 0)
	return c.out, err
}

// relocate makes the line in a parser's error count from the top of the file.
func relocate(err error, line int) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	number, rest, _ := strings.Cut(strings.TrimPrefix(message, "line "), ": ")
	if n, err := strconv.Atoi(number); err == nil {
		message = fmt.Sprintf("line %d: %s", line+n-1, rest)
	}
	if strings.HasSuffix(message, "cannot start any token") {
		message += ", such as a tab or a backquote"
	}
	return errors.New("invalid YAML: " + message)
}

type converter struct {
	out    []byte
	budget int
}

// enter follows an alias and pays for the node.
func (c *converter) enter(n *yaml.Node, depth int) (*yaml.Node, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if depth > maxDepth {
		return nil, errDepth()
	}
	if c.budget -= len(n.Value) + 2; c.budget < 0 {
		return nil, errAliases()
	}
	return n, nil
}

func errAliases() error {
	return fmt.Errorf("%w: aliases make a document more than %d times as long, or add more than %d MiB in all", ErrLimit, maxAliasGrowth, maxAliasBytes>>20)
}

func (c *converter) value(n *yaml.Node, depth int) error {
	n, err := c.enter(n, depth)
	if err != nil {
		return err
	}
	if n.Kind == yaml.ScalarNode {
		return c.scalar(n)
	}
	brackets, content := "[]", n.Content
	if n.Kind == yaml.MappingNode {
		brackets = "{}"
		if content, err = c.pairs(n, depth); err != nil {
			return err
		}
	}
	c.out = append(c.out, brackets[0])
	for i, child := range content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if i > 0 && (isKey || n.Kind == yaml.SequenceNode) {
			c.out = append(c.out, ',')
		}
		if isKey {
			c.quote(child.Value)
			c.out = append(c.out, ':')
		} else if err := c.value(child, depth+1); err != nil {
			return err
		}
	}
	c.out = append(c.out, brackets[1])
	return nil
}

// pairs returns a mapping's keys and values in turn, with merges ("<<") resolved.
func (c *converter) pairs(n *yaml.Node, depth int) ([]*yaml.Node, error) {
	pairs := make([]*yaml.Node, 0, len(n.Content))
	var merges []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		key, err := c.enter(pair[0], depth)
		switch {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode:
			return nil, errors.New("invalid YAML: a key is not text; is this a template that has not been rendered?")
		case key.Tag != "!!merge":
			pairs = append(pairs, key, pair[1])
		case pair[1].Kind == yaml.SequenceNode:
			merges = append(merges, pair[1].Content...)
		default:
			merges = append(merges, pair[1])
		}
	}
	if merges == nil {
		return pairs, nil
	}
	taken := map[string]bool{}
	for pair := range slices.Chunk(pairs, 2) {
		taken[pair[0].Value] = true
	}
	for _, m := range merges {
		m, err := c.enter(m, depth+1)
		if err != nil {
			return nil, err
		}
		if m.Kind != yaml.MappingNode {
			return nil, errors.New(`invalid YAML: "<<" needs a mapping`)
		}
		inherited, err := c.pairs(m, depth+1)
		if err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(inherited, 2) {
			if !taken[pair[0].Value] {
				pairs = append(pairs, pair...)
			}
		}
		for pair := range slices.Chunk(inherited, 2) {
			taken[pair[0].Value] = true
		}
	}
	return pairs, nil
}

func (c *converter) scalar(n *yaml.Node) error {
	var truth bool
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		c.out = append(c.out, "null"...)
	case (tag == "!!bool" || n.Style == 0 && mayBeBoolean(n.Value)) && n.Decode(&truth) == nil:
		c.out = strconv.AppendBool(c.out, truth)
	case tag == "!!int" || tag == "!!float":
		var number any // an int, uint64 or float64
		if err := n.Decode(&number); err != nil {
			return fmt.Errorf("invalid YAML: %w", err)
		}
		if text, err := json.Marshal(number); err == nil {
			c.out = append(c.out, text...)
		} else { // .inf or .nan, for the field's own decoder to refuse
			c.quote(n.Value)
		}
	default:
		c.quote(n.Value)
	}
	return nil
}

// mayBeBoolean picks out y, yes, n, no, on and off, which kubectl reads as booleans.
func mayBeBoolean(s string) bool {
	return len(s) > 0 && len(s) <= 3 && strings.ContainsAny(s[:1], "yYnNoO")
}

func (c *converter) quote(s string) {
	text, _ := json.Marshal(s) // cannot fail for a string
	c.out = append(c.out, text...)
}
