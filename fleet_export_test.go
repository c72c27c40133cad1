package flowsched

// AfterFleet returns the cluster that an answer leaves, as the verifier works it out.
func AfterFleet(snapshot *Snapshot, options FleetOptions, plan *FleetPlan) (*Snapshot, error) {
	_, after, err := replayFleet(snapshot, Config{Selectors: Selectors}, options, plan)
	return (*Snapshot)(after), err
}
