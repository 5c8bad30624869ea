package access

// This file checks a login's password, for every protocol.
//
// Two things make that harder than comparing hashes. A guesser must be slowed down
// without locking out the user whose password it guesses. And a hash takes tens of
// milliseconds of a core, so when a fleet reconnects, its logins wait for each other.
// A login passes these stages:
//
//	its line      one login at a time for each user and address; failures slow the line
//	the proofs    a password that has been right before is accepted here, without a hash
//	hashQueue     addresses take turns at the few hashes that may run at once
//
// Only failures lead to a refusal. However long a right password waits for the
// broker's own hashing, it is accepted in the end, and the protocols do not count that
// wait against the client. A client could not tell such a timeout from a wrong password.

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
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
	// A login is refused unchecked when it has waited longestWait, behind as many failures as that time allows.
	longestWait = 5 * time.Second
	// suspectFor is how long a wrong guess at a slow hash puts its line behind the others.
	suspectFor = time.Minute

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
	key    []byte
	hashes *hashQueue

	mu sync.Mutex
	// proofs has, for a stored password, a keyed digest of the text that matched it.
	proofs map[Password][]byte
	lines  map[caller]*line
}

type caller struct {
	name    [sha256.Size]byte // of a user's name or a key's id, which a stranger could make long
	isKey   bool
	address netip.Addr
}

// line has a caller's logins checked one by one. So guesses side by side gain
// nothing, and good logins, which cost nothing, pass together.
type line struct {
	turn     semaphore
	members  int // guarded by the Verifier's lock
	failures atomic.Int64
	// paidAt is when the failures will have been paid for. The turn guards it, and suspectUntil.
	paidAt, suspectUntil time.Time
}

func (l *line) idle() bool {
	now := time.Now()
	return l.members == 0 && !l.paidAt.After(now) && !l.suspectUntil.After(now)
}

// NewVerifier returns a Verifier that remembers nothing yet.
func NewVerifier() *Verifier {
	return &Verifier{
		key: []byte(rand.Text()), hashes: newHashQueue(cap(slowDigests)),
		proofs: map[Password][]byte{}, lines: map[caller]*line{},
	}
}

// Verify reports whether a login is good. An unknown user has a name and no password, and is slowed as a known one is.
// If the context ends first it reports false, which then says nothing about the password.
func (v *Verifier) Verify(ctx context.Context, user User, password string, origin Origin) bool {
	return v.attempt(ctx, caller{name: sha256.Sum256([]byte(user.Name)), address: origin.Address}, func(l *line) bool {
		return user.MayLogInFrom(origin) && v.matches(ctx, l, origin, user.Password, password)
	})
}

// attempt runs the check of any credential in its caller's line, and makes a refusal take its time.
func (v *Verifier) attempt(ctx context.Context, who caller, check func(*line) bool) bool {
	start := time.Now()
	l := v.join(who)
	good := l.try(ctx, func() bool { return check(l) })
	v.leave(who, l)
	if !good {
		sleep(ctx, refusalTime-time.Since(start))
	}
	return good
}

// try runs a check when it is the caller's turn, and the line's earlier failures allow another.
func (l *line) try(ctx context.Context, check func() bool) bool {
	arrived, earlierFailures := time.Now(), l.failures.Load()
	if !l.turn.acquire(ctx) {
		return false
	}
	defer l.turn.free()
	failuresAhead := l.failures.Load() - earlierFailures
	if time.Since(arrived) >= longestWait && failuresAhead >= int64(longestWait/failureCost) {
		return false
	}
	if !sleep(ctx, time.Until(l.paidAt.Add(-freeFailures*failureCost))) {
		return false
	}
	if check() {
		return true
	}
	now := time.Now()
	l.paidAt = now.Add(max(l.paidAt.Sub(now), 0) + failureCost)
	// A caller that gave up may have had the right password, so it gets nobody behind it refused.
	// It is charged all the same, or a guesser could escape that by hanging up.
	if ctx.Err() == nil {
		l.failures.Add(1)
	}
	return false
}

func (v *Verifier) join(who caller) *line {
	v.mu.Lock()
	defer v.mu.Unlock()
	l := v.lines[who]
	if l == nil {
		if len(v.lines) >= maxRemembered {
			maps.DeleteFunc(v.lines, func(_ caller, l *line) bool { return l.idle() })
		}
		l = &line{turn: make(semaphore, 1)}
		v.lines[who] = l
	}
	l.members++
	return l
}

func (v *Verifier) leave(who caller, l *line) {
	v.mu.Lock()
	defer v.mu.Unlock()
	l.members--
	if l.idle() {
		delete(v.lines, who)
	}
}

// matches checks a password. The caller has the line's turn.
func (v *Verifier) matches(ctx context.Context, l *line, origin Origin, stored Password, text string) (good bool) {
	if stored.Algorithm != Argon2id {
		return stored.matches(text)
	}
	mac := hmac.New(sha256.New, v.key)
	mac.Write([]byte(text))
	proof := mac.Sum(nil)
	if v.proven(stored, proof) {
		return true
	}
	v.hashes.run(ctx, origin.Address, l.suspectUntil.After(time.Now()), func() {
		// Of a fleet that shares a user, only the first members pay for a hash.
		good = v.proven(stored, proof) || stored.matches(text)
		if good {
			v.remember(stored, proof)
		} else {
			l.suspectUntil = time.Now().Add(suspectFor)
		}
	})
	return good
}

func (v *Verifier) proven(stored Password, proof []byte) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return hmac.Equal(v.proofs[stored], proof)
}

func (v *Verifier) remember(stored Password, proof []byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	// Any one makes room. Forgetting them all would have every user wait for a hash at once.
	for other := range v.proofs {
		if len(v.proofs) < maxRemembered {
			break
		}
		delete(v.proofs, other)
	}
	v.proofs[stored] = proof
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
