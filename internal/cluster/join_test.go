package cluster

import (
	"cmp"
	"errors"
	"strings"
	"testing"
)

func TestWhatANodeWithoutAClusterDoes(t *testing.T) {
	names := []string{"a", "b", "c"}
	empty, seed := greeting{Names: names}, greeting{Names: names, HasData: true}
	follower, leader := greeting{Cluster: "x", HasData: true, Names: names}, greeting{Cluster: "x", HasData: true, Names: names, Leading: true}
	silent := greeting{}
	for name, row := range map[string]struct {
		greetings []greeting
		want      joinStep
		cause     string
	}{
		"all are empty":             {[]greeting{empty, empty, empty}, joinStep{found: true}, ""},
		"another has data":          {[]greeting{empty, empty, seed}, joinStep{}, ""},
		"two have data":             {[]greeting{seed, empty, seed}, joinStep{}, "a and c have data"},
		"one does not answer":       {[]greeting{empty, empty, silent}, joinStep{}, "all its nodes answer"},
		"one lists others":          {[]greeting{empty, {Names: names[:2]}, empty}, joinStep{}, "node b has other nodes"},
		"two have lost their disks": {[]greeting{empty, empty, follower}, joinStep{}, "has no leader"},
		"there is a leader":         {[]greeting{empty, silent, leader}, joinStep{join: "x"}, ""},
		"it does not expect this":   {[]greeting{empty, silent, {Cluster: "x", Leading: true, Names: names[1:]}}, joinStep{}, "not a member"},
		"this one has data":         {[]greeting{seed, follower, leader}, joinStep{}, "data of its own"},
	} {
		failures := make([]error, len(names))
		for i, g := range row.greetings {
			if g.Names == nil {
				failures[i] = errors.New("no answer")
			}
		}
		got, obstacle, fatal := decide("a", names, row.greetings, failures)
		if why := cmp.Or(obstacle, fatal); got != row.want || (why == nil) != (row.cause == "") || why != nil && !strings.Contains(why.Error(), row.cause) {
			t.Errorf("%s: got %+v and %v, want %+v and %q", name, got, why, row.want, row.cause)
		}
	}
}
