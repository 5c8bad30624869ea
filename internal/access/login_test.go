package access

import (
	"context"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	here      = Origin{Address: netip.MustParseAddr("192.0.2.1")}
	elsewhere = Origin{Address: netip.MustParseAddr("192.0.2.2")}
	ann       = User{Name: "ann", Password: newPassword(SHA256, "right")}
)

// counted returns a user whose password takes some time to check, and the number of checks.
func counted(t *testing.T, name string, cost time.Duration) (User, *atomic.Int64) {
	original, quick, checks := algorithms[name], algorithms[SHA256], new(atomic.Int64)
	t.Cleanup(func() { algorithms[name] = original })
	algorithms[name] = algorithm{quick.saltSize, quick.digestSize, func(salt, password []byte) []byte {
		checks.Add(1)
		time.Sleep(cost)
		return quick.digest(salt, password)
	}}
	return User{Name: "ann", Password: Password{name, ann.Password.Hash}}, checks
}

// together makes logins side by side, and returns how many were admitted.
func together(n int, login func(i int) bool) int {
	var admitted atomic.Int64
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			if login(i) {
				admitted.Add(1)
			}
		})
	}
	all.Wait()
	return int(admitted.Load())
}

func TestEveryRefusalTakesTheSameTimeAndAGoodLoginNone(t *testing.T) {
	guest := NewGuest()
	for name, c := range map[string]struct {
		user     User
		password string
		origin   Origin
		want     bool
	}{
		"right":           {ann, "right", here, true},
		"wrong":           {ann, "wrong", here, false},
		"unknown":         {User{}, "", here, false},
		"no password":     {User{Name: "ann", Password: Password{Algorithm: Argon2id}}, "", here, false},
		"local guest":     {guest, Guest, Origin{Local: true}, true},
		"guest from afar": {guest, Guest, here, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			got := NewVerifier().Verify(t.Context(), c.user, c.password, c.origin)
			if took := time.Since(start); got != c.want || took != map[bool]time.Duration{false: refusalTime}[got] {
				t.Errorf("%s: %t after %v", name, got, took)
			}
		})
	}
}

func TestAFleetPaysForFewSlowHashes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := NewVerifier()
		user, checks := counted(t, Argon2id, 30*time.Millisecond)
		admitted := together(200, func(i int) bool {
			return v.Verify(t.Context(), user, "right", Origin{Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(i)})})
		})
		if admitted != 200 || checks.Load() > 2 || len(v.lines) > 0 {
			t.Errorf("%d admitted for %d hashes, and %d lines left", admitted, checks.Load(), len(v.lines))
		}
		if v.Verify(t.Context(), user, "wrong", here) {
			t.Error("the cache admitted a wrong password")
		}
		user.Password = newPassword(Argon2id, "new")
		if v.Verify(t.Context(), user, "right", here) {
			t.Error("the cache admitted the former password")
		}
	})
}

func TestGuessesSideBySideGainNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, start := NewVerifier(), time.Now()
		user, checks := counted(t, MD5, time.Millisecond)
		together(1000, func(int) bool { return v.Verify(t.Context(), user, "guess", here) })
		if allowed := freeFailures + 1 + int64(time.Since(start)/failureCost); checks.Load() > allowed {
			t.Errorf("%d guesses were checked in %v", checks.Load(), time.Since(start))
		}
		if !v.Verify(t.Context(), user, "right", here) {
			t.Error("the user is locked out afterwards")
		}
	})
}

func TestGoodLoginsGoOnBesideAGuesser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := NewVerifier()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		for range 3 {
			go func() {
				for ctx.Err() == nil {
					v.Verify(ctx, ann, "stale", here)
				}
			}()
		}
		time.Sleep(time.Minute)
		start, bob := time.Now(), User{Name: "bob", Password: ann.Password}
		if !v.Verify(ctx, ann, "right", elsewhere) || !v.Verify(ctx, bob, "right", here) || time.Since(start) > 0 {
			t.Error("another address or another user was held up")
		}
		if admitted := together(100, func(int) bool { return v.Verify(ctx, ann, "right", here) }); admitted != 100 {
			t.Errorf("%d of 100 good logins from the guesser's address were admitted", admitted)
		}
	})
}

func TestPaidFailuresAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := NewVerifier()
		for i := range 2 * maxRemembered {
			v.Verify(t.Context(), ann, "wrong", Origin{Address: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})})
		}
		if len(v.lines) > maxRemembered {
			t.Errorf("%d callers are remembered", len(v.lines))
		}
	})
}

// fleet returns users who each have a slow hash of their own, of the password "right".
func fleet(t *testing.T, size int, cost time.Duration) ([]User, *atomic.Int64) {
	_, checks := counted(t, Argon2id, cost)
	users := make([]User, size)
	for i := range users {
		users[i] = User{Name: strconv.Itoa(i), Password: Password{Argon2id, newPassword(SHA256, "right").Hash}}
	}
	return users, checks
}

func TestRightPasswordsAreAcceptedHoweverLongTheyWaitForHashes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, connectionsEach = 500, 3
		v := NewVerifier()
		users, checks := fleet(t, size, 100*time.Millisecond)
		admitted := together(size*connectionsEach, func(i int) bool { return v.Verify(t.Context(), users[i%size], "right", here) })
		if admitted != size*connectionsEach || checks.Load() != size || len(v.hashes.networks) > 0 {
			t.Errorf("%d were admitted for %d hashes, and %d networks are left", admitted, checks.Load(), len(v.hashes.networks))
		}
	})
}

func TestAGuesserAtManyUsersPutsFewHashesAheadOfALogin(t *testing.T) {
	subnet := func(i int) Origin {
		return Origin{Address: netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 15: byte(i)})}
	}
	for name, c := range map[string]struct {
		guesser func(int) Origin
		after   time.Duration
	}{
		"its first guesses, from another address": {func(int) Origin { return elsewhere }, time.Second},
		"its first guesses, from a whole subnet":  {subnet, time.Second},
		"its later guesses, from the same one":    {func(int) Origin { return here }, 30 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			v := NewVerifier()
			users, checks := fleet(t, 200, 100*time.Millisecond)
			ctx, stop := context.WithCancel(t.Context())
			var guessers sync.WaitGroup
			for i := 1; i < len(users); i++ {
				guessers.Go(func() {
					for ctx.Err() == nil {
						v.Verify(ctx, users[i], "guess", c.guesser(i))
					}
				})
			}
			time.Sleep(c.after)
			before := checks.Load()
			good := v.Verify(ctx, users[0], "right", here)
			if hashes := checks.Load() - before; !good || hashes > 6 {
				t.Errorf("%s: admitted is %t after %d hashes", name, good, hashes)
			}
			stop()
			guessers.Wait()
		})
	}
}

func TestHashingLeavesACore(t *testing.T) {
	for cores, want := range map[int]int{1: 1, 2: 1, 3: 2, 64: 2} {
		if got := hashesAtOnce(cores); got != want {
			t.Errorf("%d cores run %d hashes at once, want %d", cores, got, want)
		}
	}
}

func TestLoginsThatGiveUpWaitingForAHashGetNoRightPasswordRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const impatient = 2 * int(longestWait/failureCost)
		v := NewVerifier()
		user, _ := counted(t, Argon2id, time.Millisecond)
		for range cap(v.hashes.running) {
			go v.hashes.run(t.Context(), elsewhere.Address, false, func() { time.Sleep(time.Minute) })
		}
		for i := range impatient {
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i+1)*time.Second)
			defer cancel()
			go v.Verify(ctx, user, "right", here)
		}
		synctest.Wait()
		if !v.Verify(t.Context(), user, "right", here) {
			t.Error("the right password was refused")
		}
		time.Sleep(time.Minute)
	})
}

func TestALoginGoesByTheUserAsItIsAfterTheHash(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*Edit, User)
		want      bool
	}{
		"a new password": {func(e *Edit, u User) { e.PutUser(User{Name: u.Name, Password: newPassword(SHA256, "new")}) }, false},
		"deleted":        {func(e *Edit, u User) { e.DeleteUser(u.Name) }, false},
		"fewer tags":     {func(e *Edit, u User) { e.PutUser(User{Name: u.Name, Password: u.Password}) }, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := NewDirectory()
			user, _ := counted(t, Argon2id, time.Second)
			user.Tags = []string{Impersonator}
			change(d, func(e *Edit) { e.PutUser(user) })
			time.AfterFunc(time.Second/2, func() { change(d, func(e *Edit) { c.meanwhile(e, user) }) })
			if got, good := d.Login(t.Context(), user.Name, "right", here); good != c.want || len(got.Tags) > 0 {
				t.Errorf("%s: admitted is %t, with the tags %v", name, good, got.Tags)
			}
		})
	}
}
