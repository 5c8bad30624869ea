package cluster

import (
	"encoding/json"
	"regexp"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// member is a node with one data folder. Raft knows it by its ID, and a node that starts on an empty folder draws a new one.
type member struct {
	// ID is 0 for a node that is expected, and has not come.
	ID      uint64 `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"`
}

// roster is the cluster's members. Each change of it is an entry of the log that has the whole new one.
// A name is there twice while a learner is about to replace the voter whose folder was lost.
type roster struct {
	Members []member `json:"members"`
	// Founding is set until all the first members vote. No client is served before, since a majority would be too few.
	Founding bool `json:"founding,omitempty"`
	// Plan is the version of the shard's nodes in the map that a leader has last worked towards, or 0.
	Plan uint64 `json:"plan,omitempty"`
}

func decodeRoster(encoded []byte) (r roster, err error) {
	if len(encoded) > 0 {
		err = json.Unmarshal(encoded, &r)
	}
	return r, err
}

func encode(value any) []byte {
	encoded, _ := json.Marshal(value) // none of this package's types can fail
	return encoded
}

func (r roster) find(wanted func(member) bool) (member, bool) {
	if i := slices.IndexFunc(r.Members, wanted); i >= 0 {
		return r.Members[i], true
	}
	return member{}, false
}

func (r roster) byID(id uint64) (member, bool) {
	return r.find(func(m member) bool { return m.ID == id && id != 0 })
}

// byName returns the newer, if there are two.
func (r roster) byName(name string) (member, bool) {
	for _, m := range slices.Backward(r.Members) {
		if m.Name == name {
			return m, true
		}
	}
	return member{}, false
}

func (r roster) without(old member) roster {
	r.Members = slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool { return m == old })
	return r
}

func (r roster) with(added member) roster {
	r.Members = append(slices.Clone(r.Members), added)
	r.Founding = r.Founding && slices.ContainsFunc(r.Members, func(m member) bool { return !m.Voter })
	return r
}

func (r roster) confState() *raftpb.ConfState {
	state := &raftpb.ConfState{AutoLeave: new(false)}
	for _, m := range r.Members {
		if m.Voter {
			state.Voters = append(state.Voters, m.ID)
		} else if m.ID != 0 {
			state.Learners = append(state.Learners, m.ID)
		}
	}
	return state
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9._@-]{0,62}$`)

// CheckName refuses what cannot be a node's name.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fault.Precondition.Errorf("%q is not a node's name, which has up to 63 of a-z, 0-9, '.', '_', '@' and '-', and starts with a letter or a digit", name)
	}
	return nil
}
