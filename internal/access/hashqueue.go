package access

import (
	"context"
	"net/netip"
	"sync"
)

// semaphore admits as many as its capacity, in the order in which they came.
type semaphore chan struct{}

// acquire reports false if the context ends first.
func (s semaphore) acquire(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s semaphore) free() { <-s }

// hashQueue orders the logins that wait for a slow hash.
//
// In one plain queue, a guesser who tries a thousand users would put a thousand hashes ahead
// of everybody. So a login first waits among those of its own network, and each network has
// only a few places in the common queue. Suspects, who have just guessed wrong, wait among
// themselves before that, and have one place between them wherever they come from.
type hashQueue struct {
	suspects, running semaphore

	mu       sync.Mutex
	networks map[netip.Prefix]*network
}

type network struct {
	places  semaphore
	members int
}

func newHashQueue(atOnce int) *hashQueue {
	return &hashQueue{suspects: make(semaphore, 1), running: make(semaphore, atOnce), networks: map[netip.Prefix]*network{}}
}

// run calls hash when it is the login's turn, unless the context ends first.
func (q *hashQueue) run(ctx context.Context, from netip.Addr, suspect bool, hash func()) {
	prefix := networkOf(from)
	n := q.join(prefix)
	defer q.leave(prefix, n)
	stages := []semaphore{q.suspects, n.places, q.running}
	if !suspect {
		stages = stages[1:]
	}
	for _, stage := range stages {
		if !stage.acquire(ctx) {
			return
		}
		defer stage.free()
	}
	hash()
}

// networkOf counts an IPv6 subnet as one, since a single host may use all of its addresses.
func networkOf(address netip.Addr) netip.Prefix {
	const subnetBits = 64
	address = address.Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), subnetBits)) // the length is valid for either family
	return prefix
}

func (q *hashQueue) join(prefix netip.Prefix) *network {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := q.networks[prefix]
	if n == nil {
		n = &network{places: make(semaphore, cap(q.running))}
		q.networks[prefix] = n
	}
	n.members++
	return n
}

func (q *hashQueue) leave(prefix netip.Prefix, n *network) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n.members--
	if n.members == 0 {
		delete(q.networks, prefix)
	}
}
