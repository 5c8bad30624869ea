package sharding

import (
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/cluster"
)

// planLeaders returns the node that is to lead, for each shard whose leader should change. Afterwards no
// node leads two shards more than another, as far as the replicas allow. A spread that is as even as it can be
// is left alone, so leaders do not flap: each change disconnects the shard's clients.
//
// A node may have to pass a lead on so that it can take one. So this looks for a chain of nodes, each of
// which leads a shard that the next could lead, that ends at a node with at least two fewer than the first.
func planLeaders(shards []cluster.ShardStatus, mayLead func(node string) bool, mayChange func(shard int) bool) map[int]string {
	leaders := map[int]string{}
	for _, s := range shards {
		if s.Leader != "" {
			leaders[s.ID] = s.Leader
		}
	}
	for changed := true; changed; {
		counts := map[string]int{}
		for _, node := range leaders {
			counts[node]++
		}
		busiest := slices.Sorted(maps.Keys(counts))
		slices.SortStableFunc(busiest, func(a, b string) int { return counts[b] - counts[a] })
		changed = slices.ContainsFunc(busiest, func(node string) bool {
			chain := findChain(node, counts, func(from string) (hops []hop) {
				// Shard 0 comes last, since a change of its leader interrupts the Keeper.
				for _, s := range slices.Backward(shards) {
					for _, r := range s.Replicas {
						if leaders[s.ID] == from && r.Role == cluster.Voter && r.InStep && mayLead(r.Node) && mayChange(s.ID) {
							hops = append(hops, hop{s.ID, r.Node})
						}
					}
				}
				return hops
			})
			for _, h := range chain {
				leaders[h.shard] = h.to
			}
			return chain != nil
		})
	}
	for _, s := range shards {
		if leaders[s.ID] == s.Leader {
			delete(leaders, s.ID)
		}
	}
	return leaders
}

// hop passes the lead of a shard to a node.
type hop struct {
	shard int
	to    string
}

// findChain returns a shortest one from a node, or nil.
func findChain(first string, counts map[string]int, hopsFrom func(node string) []hop) []hop {
	chains := map[string][]hop{first: nil}
	for next := []string{first}; len(next) > 0; next = next[1:] {
		for _, h := range hopsFrom(next[0]) {
			if _, isReached := chains[h.to]; isReached {
				continue
			}
			chains[h.to], next = append(slices.Clone(chains[next[0]]), h), append(next, h.to)
			if counts[h.to] <= counts[first]-2 {
				return chains[h.to]
			}
		}
	}
	return nil
}
