package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/netip"
	"sync"
	"time"
)

const (
	// refusalTime is the least that a failed login takes. It is longer than a
	// slow hash, so the time does not tell whether the user exists.
	refusalTime = 250 * time.Millisecond

	// After freeFailures, the logins of one user from one address may
	// fail once each failureCost, however many are made side by side.
	freeFailures = 10
	failureCost  = 500 * time.Millisecond
	longestWait  = 5 * time.Second

	maxRemembered = 10_000
)

// Origin is where a login comes from.
type Origin struct {
	Address netip.Addr
	// Local is true if guest may log in from there.
	Local bool
}

// MayLogInFrom reports whether the user may come from an origin at all.
func (u User) MayLogInFrom(origin Origin) bool { return u.Name != Guest || origin.Local }

// Verifier checks logins. It remembers the good ones, so that a slow hash does
// not slow every request, and it slows down guessing.
type Verifier struct {
	key        []byte
	slowLogins chan struct{}

	mu sync.Mutex
	// proofs has, for a stored password, a keyed digest of the text that matched it.
	proofs map[Password][]byte
	lines  map[caller]*line
}

type caller struct {
	user    [sha256.Size]byte // of the name, which a stranger could make long
	address netip.Addr
}

// line has a caller's logins checked one by one. So guesses side by side gain
// nothing, and good logins, which cost nothing, pass together.
type line struct {
	turn    chan struct{}
	members int // guarded by the Verifier's lock
	// paidAt is when the failures will have been paid for. It is guarded by the turn.
	paidAt time.Time
}

func (l *line) idle() bool { return l.members == 0 && !l.paidAt.After(time.Now()) }

// NewVerifier returns a Verifier that remembers nothing yet.
func NewVerifier() *Verifier {
	return &Verifier{
		key: []byte(rand.Text()), slowLogins: make(chan struct{}, cap(slowDigests)),
		proofs: map[Password][]byte{}, lines: map[caller]*line{},
	}
}

// Verify reports whether a login is good. An unknown user has a name and no password, and is slowed as a known one is.
func (v *Verifier) Verify(ctx context.Context, user User, password string, origin Origin) bool {
	start, who := time.Now(), caller{sha256.Sum256([]byte(user.Name)), origin.Address}
	l := v.join(who)
	good := l.try(ctx, func() bool { return user.MayLogInFrom(origin) && v.matches(ctx, user.Password, password) })
	if v.leave(who, l); !good {
		sleep(ctx, refusalTime-time.Since(start))
	}
	return good
}

func (l *line) try(ctx context.Context, check func() bool) (good bool) {
	patience, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	if !acquire(patience, l.turn) {
		return false
	}
	defer func() { <-l.turn }()
	if !sleep(ctx, time.Until(l.paidAt.Add(-freeFailures*failureCost))) {
		return false
	}
	if good = check(); !good {
		now := time.Now()
		l.paidAt = now.Add(max(l.paidAt.Sub(now), 0) + failureCost)
	}
	return good
}

func (v *Verifier) join(who caller) *line {
	v.mu.Lock()
	defer v.mu.Unlock()
	l := v.lines[who]
	if l == nil {
		if len(v.lines) >= maxRemembered {
			maps.DeleteFunc(v.lines, func(_ caller, l *line) bool { return l.idle() })
		}
		l = &line{turn: make(chan struct{}, 1)}
		v.lines[who] = l
	}
	l.members++
	return l
}

func (v *Verifier) leave(who caller, l *line) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if l.members--; l.idle() {
		delete(v.lines, who)
	}
}

func (v *Verifier) matches(ctx context.Context, stored Password, text string) bool {
	if stored.Algorithm != Argon2id {
		return stored.matches(text)
	}
	mac := hmac.New(sha256.New, v.key)
	mac.Write([]byte(text))
	proof := mac.Sum(nil)
	proven := func() bool {
		v.mu.Lock()
		defer v.mu.Unlock()
		return hmac.Equal(v.proofs[stored], proof)
	}
	if proven() {
		return true
	}
	// A fleet that reconnects after a restart queues here, and only its first members pay for a hash.
	if !acquire(ctx, v.slowLogins) {
		return false
	}
	defer func() { <-v.slowLogins }()
	if proven() {
		return true
	}
	if !stored.matches(text) {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.proofs) >= maxRemembered {
		clear(v.proofs)
	}
	v.proofs[stored] = proof
	return true
}

func acquire(ctx context.Context, slots chan<- struct{}) bool {
	select {
	case slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func sleep(ctx context.Context, d time.Duration) (slept bool) {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
