// Package cel evaluates the device selectors of dynamic resource allocation, with the functions
// and the cost limit of Kubernetes 1.37.
//
// It is the only package that links CEL, which adds about 9 MB to a program. Hand it to the
// scheduler as Config.Selectors.
package cel

import (
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	resourcev1 "k8s.io/api/resource/v1"
	kubecel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/flowsched/flowsched/affinity"
)

// NewCompiler returns a compiler of device selectors. It costs nothing until its first use.
//
// A selector notes which fields it reads, and runs only once for all the devices that agree in those.
func NewCompiler() affinity.SelectorCompiler {
	environment := sync.OnceValues(newEnvironment)
	return func(expression string) (affinity.DeviceSelector, error) {
		env, err := environment()
		if err != nil {
			return nil, err
		}
		ast, issues := env.Compile(expression)
		if issues.Err() != nil {
			first := issues.Errors()[0]
			return nil, fmt.Errorf("%d:%d: %s", first.Location.Line(), first.Location.Column()+1, first.Message)
		}
		if t := ast.OutputType(); !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.AnyType) {
			return nil, fmt.Errorf("it gives a %v, not a bool", t)
		}
		program, err := env.Program(ast,
			cel.EvalOptions(cel.OptOptimize), cel.CostLimit(resourcev1.CELSelectorExpressionMaxCost),
			cel.CostTracking(&library.CostEstimator{}), cel.CostTrackerOptions(interpreter.PresenceTestHasCost(false)))
		if err != nil {
			return nil, err
		}
		return (&selector{program: program, verdicts: map[string]verdict{}}).selects, nil
	}
}

func newEnvironment() (*cel.Env, error) {
	byDomainAndName := func(value *kubecel.DeclType) *kubecel.DeclType {
		const most = resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice
		return kubecel.NewMapType(kubecel.StringType, kubecel.NewMapType(kubecel.StringType, value, most), most)
	}
	fields := map[string]*kubecel.DeclField{}
	for name, t := range map[string]*kubecel.DeclType{
		driverField: kubecel.StringType, sharedField: kubecel.BoolType,
		attributesField: byDomainAndName(kubecel.AnyType), capacityField: byDomainAndName(kubecel.QuantityDeclType),
	} {
		fields[name] = kubecel.NewDeclField(name, t, true, nil, nil)
	}
	device := kubecel.NewObjectType("kubernetes.DRADevice", fields)
	env, err := cel.NewEnv(
		cel.HomogeneousAggregateLiterals(), cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Bindings(ext.BindingsVersion(0)), ext.Strings(ext.StringsVersion(2)), ext.Sets(), ext.Lists(ext.ListsVersion(3)), ext.TwoVarComprehensions(),
		library.Quantity(), library.SemverLib(library.SemverVersion(1)), library.Lists(library.ListsVersion(1)),
		library.Regex(), library.URLs(), library.IP(), library.CIDR(), library.Format(),
		cel.Variable("device", device.CelType()),
	)
	if err != nil {
		return nil, err
	}
	options, err := kubecel.NewDeclTypeProvider(device).EnvOptions(env.CELTypeProvider())
	if err != nil {
		return nil, err
	}
	return env.Extend(options...)
}

// maxVerdicts bounds what a selector remembers of devices that may be long gone.
const maxVerdicts = 1 << 14

// selector is a program, and what it has said so far.
type selector struct {
	program cel.Program

	mu       sync.Mutex
	reads    reads
	verdicts map[string]verdict // by the values of what has been read
	key      []byte
}

type verdict struct {
	selected bool
	err      error
}

// selects runs the program unless a device that agrees in all that it has ever read has been seen.
// The program would read the same of this one, step by step, and so say the same.
func (s *selector) selects(driver string, device *resourcev1.Device) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key = s.reads.appendValues(s.key[:0], driver, device)
	if v, known := s.verdicts[string(s.key)]; known {
		return v.selected, v.err
	}
	before := s.reads.size()
	v := s.run(driver, device)
	if s.reads.size() > before || len(s.verdicts) == maxVerdicts {
		clear(s.verdicts)
		s.key = s.reads.appendValues(s.key[:0], driver, device)
	}
	s.verdicts[string(s.key)] = v
	return v.selected, v.err
}

func (s *selector) run(driver string, device *resourcev1.Device) verdict {
	value, _, err := s.program.Eval(map[string]any{"device": s.reads.watch(driver, device)})
	if errors.As(err, new(interpreter.EvalCancelledError)) {
		return verdict{err: affinity.ErrCostLimit}
	}
	if err != nil {
		return verdict{err: err}
	}
	selected, ok := value.(types.Bool)
	if !ok {
		return verdict{err: fmt.Errorf("it gives a %s, not a bool", value.Type().TypeName())}
	}
	return verdict{selected: bool(selected)}
}
