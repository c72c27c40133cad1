package testkit

import (
	"fmt"
	"strings"
)

// deviceShorthand is shorthand for the words of dynamic resource allocation.
func deviceShorthand(key, value string) string {
	switch key {
	case "uses":
		return "{spec: {resourceClaims: " + each(value, ",", ":", func(f []string) string { return fmt.Sprintf("{name: %q, resourceClaimName: %[1]q}", f[0]) }) + "}}"
	case "serves":
		return fmt.Sprintf("{spec: {extendedResourceName: %q}}", value)
	case "driver":
		return fmt.Sprintf("{spec: {driver: %q}}", value)
	case "node":
		return fmt.Sprintf("{spec: {nodeName: %q}}", value)
	case "devices":
		return "{spec: {devices: " + each(value, ",", ":", deviceOf) + "}}"
	case "asks":
		return "{spec: {devices: {requests: " + each(value, ",", "|", requestOf) + "}}}"
	case "same":
		return fmt.Sprintf("{spec: {devices: {constraints: [{matchAttribute: %q}]}}}", value)
	case "has":
		return "{status: {allocation: {devices: {results: " + each(value, ",", "/", func(f []string) string {
			return fmt.Sprintf("{request: %q, driver: %[1]q, pool: %q, device: %q}", f[0], f[1], f[2])
		}) + "}}}}"
	case "for":
		return "{status: {reservedFor: " + each(value, ",", ":", func(f []string) string { return fmt.Sprintf("{resource: pods, name: %q, uid: %[1]q}", f[0]) }) + "}}"
	}
	return ""
}

// each turns a list of items, each of some fields, into a YAML list.
func each(list, between, within string, yaml func(fields []string) string) string {
	var items []string
	for item := range strings.SplitSeq(list, between) {
		items = append(items, yaml(strings.Split(item, within)))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// deviceOf reads a name and its attributes. The attribute "share" stands for a capacity that claims share.
func deviceOf(fields []string) string {
	var attributes []string
	more := ""
	for _, field := range fields[1:] {
		if name, value, _ := strings.Cut(field, "="); name == "share" {
			more = fmt.Sprintf("allowMultipleAllocations: true, capacity: {share: {value: %q}}", value)
		} else {
			attributes = append(attributes, fmt.Sprintf("%q: {string: %q}", name, value))
		}
	}
	return fmt.Sprintf("{name: %q, attributes: {%s}, %s}", fields[0], strings.Join(attributes, ", "), more)
}

// requestOf reads the alternatives of a request, each a count, a class and perhaps a share. Each is named after its class.
func requestOf(alternatives []string) string {
	terms := func(fields []string) string {
		text := fmt.Sprintf("deviceClassName: %q, count: %s", fields[1], fields[0])
		if len(fields) > 2 {
			text += fmt.Sprintf(", capacity: {requests: {share: %q}}", fields[2])
		}
		return text
	}
	if only := strings.Split(alternatives[0], ":"); len(alternatives) == 1 {
		return fmt.Sprintf("{name: %q, exactly: {%s}}", only[1], terms(only))
	}
	return "{name: any, firstAvailable: " + each(strings.Join(alternatives, ","), ",", ":", func(f []string) string { return fmt.Sprintf("{name: %q, %s}", f[1], terms(f)) }) + "}"
}
