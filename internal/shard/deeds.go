package shard

import (
	"fmt"
	"strings"
)

// Deed is something that an audit trail records. Its Action is a subject and a verb, such as "queue.delete".
type Deed struct{ Action, Object, Detail string }

// record tells the actor's auditor of a deed. The caller must not hold the gate.
func (a *Actor) record(action, object, detail string) {
	if a.Auditor != nil {
		a.Auditor(Deed{action, object, detail})
	}
}

// describe says which messages a job is for. It leaves out the filter's texts, which may be parts of bodies.
func (j *job) describe() string {
	var parts []string
	switch {
	case j.Positions != nil:
		parts = append(parts, fmt.Sprintf("%d by their ids", len(j.Positions)))
	case !j.Filter.IsZero():
		parts = append(parts, fmt.Sprintf("those of %d %v that match a filter", j.Total, j.State))
	default:
		parts = append(parts, fmt.Sprintf("all %d %v", j.Total, j.State))
	}
	if j.Limit > 0 {
		parts = append(parts, fmt.Sprintf("at most %d", j.Limit))
	}
	if j.mover != nil && j.mover.to != nil && j.mover.to.Queue != "" {
		parts = append(parts, fmt.Sprintf("to queue '%s'", j.mover.to.Queue))
	} else if j.mover != nil && j.mover.to != nil {
		parts = append(parts, fmt.Sprintf("to exchange '%s'", j.mover.to.Exchange))
	}
	return strings.Join(parts, ", ")
}
