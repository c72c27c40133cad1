package rollout

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Limits are the bounds of a rollout, as whole numbers.
type Limits struct {
	Replicas, Surge, Unavailable int32
}

// Ceiling is the most replicas there may be in all.
func (l Limits) Ceiling() int32 { return l.Replicas + l.Surge }

// Floor is the fewest replicas that must stay available.
func (l Limits) Floor() int32 { return l.Replicas - l.Unavailable }

// Limits applies the defaults and resolves the deployment's bounds. Surge and
// Unavailable are 0 under Recreate.
func (d *Deployment) Limits() (Limits, error) {
	if d == nil {
		return Limits{}, fmt.Errorf("deployment is nil: %w", ErrInvalid)
	}
	replicas := valueOr(d.Replicas, 1)
	switch {
	case d.Kind > Machines:
		return Limits{}, d.invalid("kind %d is unknown", uint8(d.Kind))
	case replicas < 0:
		return Limits{}, d.invalid("replicas is negative (%d)", replicas)
	case valueOr(d.HistoryLimit, 0) < 0:
		return Limits{}, d.invalid("revisionHistoryLimit is negative (%d)", *d.HistoryLimit)
	case d.MinReadySeconds < 0:
		return Limits{}, d.invalid("minReadySeconds is negative (%d)", d.MinReadySeconds)
	case d.Strategy == Recreate:
		return Limits{Replicas: replicas}, nil
	case d.Strategy != "" && d.Strategy != RollingUpdate:
		return Limits{}, d.invalid("strategy %q is unknown", d.Strategy)
	}
	defaults := d.Kind.dialect()
	limits, err := Fenceposts(replicas, valueOr(d.MaxSurge, defaults.surge), valueOr(d.MaxUnavailable, defaults.unavailable))
	if err != nil {
		return Limits{}, d.named(err)
	}
	return limits, nil
}

// Fenceposts resolves the bounds of a rolling update. A percent of the replicas
// rounds up for the surge and down for the unavailable. If both come to 0, one
// replica may be unavailable, or nothing could ever move. The ceiling must fit in
// an int32.
func Fenceposts(replicas int32, maxSurge, maxUnavailable intstr.IntOrString) (Limits, error) {
	refuse := func(format string, args ...any) (Limits, error) {
		return Limits{}, fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), ErrInvalid)
	}
	surge, surgeOK := written(maxSurge)
	unavailable, unavailableOK := writtenShare(maxUnavailable)
	switch {
	case replicas < 0:
		return refuse("replicas is negative (%d)", replicas)
	case !surgeOK:
		return refuse("maxSurge is %q, must be an integer of at least 0 or a percent", maxSurge.String())
	case !unavailableOK:
		return refuse("maxUnavailable is %q, must be an integer of at least 0 or a percent up to 100%%", maxUnavailable.String())
	case surge == 0 && unavailable == 0:
		return refuse("maxSurge and maxUnavailable are both 0")
	}
	r := int64(replicas)
	if maxSurge.Type == intstr.String {
		surge = (surge*r + 99) / 100
	}
	if maxUnavailable.Type == intstr.String {
		unavailable = unavailable * r / 100
	}
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	if r+surge > math.MaxInt32 {
		return refuse("replicas plus maxSurge is %d, over the limit of %d", r+surge, math.MaxInt32)
	}
	return Limits{replicas, int32(surge), int32(min(unavailable, r))}, nil
}

// written returns the number in an integer or a percent.
func written(v intstr.IntOrString) (int64, bool) {
	if v.Type == intstr.Int {
		return int64(v.IntVal), v.IntVal >= 0
	}
	digits, isPercent := strings.CutSuffix(v.StrVal, "%")
	n, ok := parseCount(digits)
	return int64(n), ok && isPercent && v.Type == intstr.String
}

// writtenShare is like written, but refuses a percent above 100.
func writtenShare(v intstr.IntOrString) (int64, bool) {
	n, ok := written(v)
	return n, ok && (v.Type == intstr.Int || n <= 100)
}

// parseCount accepts a decimal integer from 0 to 2^31-1.
func parseCount(s string) (int32, bool) {
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil {
		return 0, false
	}
	return int32(n), true
}
