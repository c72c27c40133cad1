package affinity

import (
	"errors"

	resourcev1 "k8s.io/api/resource/v1"
)

// SelectorCompiler compiles the CEL expression of a device selector. Package affinity/cel has one,
// and is apart so that only those who need it link CEL. It must be safe for concurrent use.
type SelectorCompiler func(expression string) (DeviceSelector, error)

// DeviceSelector reports whether a driver's device is selected. It must be safe for concurrent
// use, and must depend only on the driver and on the device's attributes, capacity and
// allowMultipleAllocations.
type DeviceSelector func(driver string, device *resourcev1.Device) (bool, error)

// ErrCostLimit is the error of a [DeviceSelector] that has run into its cost limit. It is then not
// tried on further devices.
var ErrCostLimit = errors.New("it exceeds the cost limit")
