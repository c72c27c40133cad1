// Package profile picks a tuning profile for each node from rules over node
// labels, the labels of the node's pods, and its machine config pools. The rules
// are those of the Tuned objects of OpenShift's Node Tuning Operator.
//
// [Read] takes the objects from their unstructured form, [Compile] checks them and
// puts their rules in order, and [Rules.Choose] names a node's profile and the
// rule that won. An operator feeds node and pod events to a [Tracker], which says
// which nodes need choosing again. [Merge] gathers the profile bodies.
package profile
