package model

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Quantity writes an amount of a resource in its usual unit.
func Quantity(name v1.ResourceName, amount int64) *resource.Quantity {
	switch {
	case name == v1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	case name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix):
		return resource.NewQuantity(amount, resource.BinarySI)
	}
	return resource.NewQuantity(amount, resource.DecimalSI)
}

// Amount writes an amount with its unit, as in "16 GPUs".
func Amount(name v1.ResourceName, n int64) string {
	unit := string(name)
	switch {
	case name == v1.ResourcePods:
		unit = "pod slot"
	case strings.HasSuffix(unit, "/gpu"):
		unit = "GPU"
	default:
		return Quantity(name, n).String() + " " + unit
	}
	if n != 1 {
		unit += "s"
	}
	return fmt.Sprintf("%d %s", n, unit)
}
