package sigv4

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// inBubble runs a test on a clock that skips the time which refusals take. The broker stays outside, with its goroutines.
func inBubble(t *testing.T, test func(r *rig)) {
	r := newRig(t)
	synctest.Test(t, func(t *testing.T) {
		r.t = t
		test(r)
	})
}

func TestAKeyActsAsItsUserInItsVHost(t *testing.T) {
	r := newRig(t)
	r.wantAdmitted(signed(r.key), Identity{"ann", "shop", r.key.ID})
	r.wantAdmitted(r.loggedIn(signed(r.key)), Identity{"ann", "shop", r.key.ID})
	claim, err := r.Begin(signed(r.key))
	must(t, err)
	if claim.Region != "eu-west-1" {
		t.Errorf("the region is %q", claim.Region)
	}
}

func TestEachFaultOfASignatureIsNamed(t *testing.T) {
	set := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}
	edit := func(old, replacement string) func(*http.Request) {
		return func(r *http.Request) {
			r.Header.Set("Authorization", strings.Replace(r.Header.Get("Authorization"), old, replacement, 1))
		}
	}
	query := func(text string) func(*http.Request) { return func(r *http.Request) { r.URL.RawQuery = text } }
	inBubble(t, func(r *rig) {
		for _, c := range []struct {
			alter   func(*http.Request)
			kind    error
			mention string
		}{
			{set("Authorization", ""), ErrMissing, "not signed"},
			{func(r *http.Request) { r.SetBasicAuth("guest", "guest") }, ErrIncomplete, "no password"},
			{edit("Credential", "Credentials"), ErrIncomplete, "KEY/DAY/REGION"},
			{edit("aws4_request", "aws4_request/more"), ErrIncomplete, "KEY/DAY/REGION"},
			{edit("eu-west-1", "eu:west"), ErrIncomplete, "region"},
			{edit("eu-west-1", strings.Repeat("a", maxRegion+1)), ErrIncomplete, "region"},
			{edit("/sqs/", "/s3/"), ErrMismatch, `service "s3"`},
			{edit("/20000101/", "/20000102/"), ErrMismatch, "the day"},
			{edit("host;", ""), ErrIncomplete, "include host"},
			{edit(";x-amz-target", ""), ErrIncomplete, "include x-amz-target"},
			{edit("host;", "host;host;"), ErrIncomplete, "each once"},
			{edit("host;", "Host;"), ErrIncomplete, "lower case"},
			{edit("Signature=", "Signature=00"), ErrIncomplete, "64 hexadecimal"},
			{set("X-Amz-Date", "yesterday"), ErrIncomplete, "X-Amz-Date"},
			{query("X-Amz-Signature=0"), ErrIncomplete, "both"},
			{query("a=%"), ErrIncomplete, "query"},
			{set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD"), ErrMismatch, "X-Amz-Content-Sha256"},
			{set("X-Amz-Date", "20000101T000059Z"), ErrMismatch, "does not match"},
			{set(targetHeader, "AmazonSQS.DeleteQueue"), ErrMismatch, "does not match"},
			{edit("eu-west-1", "eu-west-2"), ErrMismatch, "does not match"},
			{query("a=1"), ErrMismatch, "does not match"},
			{func(r *http.Request) { r.Method = http.MethodPut }, ErrMismatch, "does not match"},
			{func(r *http.Request) { r.URL.Path = "/other" }, ErrMismatch, "does not match"},
			{func(r *http.Request) { r.Host = "localhost:8080" }, ErrMismatch, `host "localhost:8080"`},
			{func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader(testBody + " ")) }, ErrMismatch, "does not match"},
		} {
			for _, request := range []*http.Request{signed(r.key), r.loggedIn(signed(r.key))} {
				c.alter(request)
				r.wantRefused(request, c.kind, c.mention)
			}
		}
	})
}

func TestASignatureLastsFifteenMinutesEachWay(t *testing.T) {
	inBubble(t, func(r *rig) {
		dated := func(offset time.Duration) *http.Request {
			return sign(unsigned(testBody), r.key, testBody, time.Now().Add(offset))
		}
		r.wantAdmitted(dated(-15*time.Minute), identityOf(r.key))
		r.wantAdmitted(dated(15*time.Minute), identityOf(r.key))
		r.wantRefused(dated(-15*time.Minute-time.Second), ErrExpired, "Signature expired", "check both clocks")
		r.wantRefused(dated(15*time.Minute+time.Second), ErrExpired, "Signature not yet current")
	})
}

func TestRefusalsAreLoggedWithoutSecrets(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.wantAdmitted(signed(r.key), identityOf(r.key)) // after which its signing key is cached
		r.wantRefused(signed(withSecret(r.key, "wrong")), ErrMismatch, "check the secret")
		swapped := access.Key{ID: r.key.Secret, Secret: r.key.ID}
		r.wantRefused(signed(swapped), ErrUnknownKey, "cairnmq users keys add", "the key guest", "--sqs-anonymous-user")
		if log := r.log.String(); strings.Count(log, "SQS login refused") != 2 || !strings.Contains(log, r.key.ID) || strings.Contains(log, r.key.Secret) {
			r.t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestAKeyThatIsDeletedWhileTheBodyArrivesIsRefused(t *testing.T) {
	r := newRig(t)
	claim, err := r.Begin(r.loggedIn(signed(r.key)))
	must(t, err)
	must(t, r.Broker.DeleteAccessKey("ann", r.key.ID))
	if who, err := claim.Verify([]byte(testBody)); !errors.Is(err, ErrUnknownKey) {
		t.Errorf("got %+v, %v", who, err)
	}
}

func TestFailuresSlowOnlyTheirKeyFromTheirAddress(t *testing.T) {
	r := newRig(t)
	other := r.addKey("ann")
	synctest.Test(t, func(t *testing.T) {
		r.t = t
		start := time.Now()
		r.wantRefused(signed(access.Key{ID: "test", Secret: "test"}), ErrUnknownKey)
		if took := time.Since(start); took != 250*time.Millisecond {
			t.Errorf("a refusal took %v", took)
		}
		const wrongOnes = 200
		var checked, throttled atomic.Int64
		var all sync.WaitGroup
		for range wrongOnes {
			all.Go(func() {
				if _, _, err := r.check(signed(withSecret(r.key, "stale"))); errors.Is(err, ErrMismatch) {
					checked.Add(1)
				} else if errors.Is(err, ErrThrottled) {
					throttled.Add(1)
				}
			})
		}
		synctest.Wait()
		start = time.Now()
		elsewhere := signed(r.key)
		elsewhere.RemoteAddr = afar
		r.wantAdmitted(elsewhere, identityOf(r.key))
		r.wantAdmitted(signed(other), identityOf(other))
		if held := r.Broker.Shares().Calls.Held(); time.Since(start) > 0 || held != 0 {
			t.Errorf("others waited %v, and the refusals hold %d bytes", time.Since(start), held)
		}
		all.Wait()
		if checked.Load() > 25 || checked.Load()+throttled.Load() != wrongOnes {
			t.Errorf("%d were checked, and %d throttled", checked.Load(), throttled.Load())
		}
		r.wantAdmitted(signed(r.key), identityOf(r.key))
	})
}

// notLocal returns the two kinds of request that guest may not make.
func notLocal(key access.Key) []*http.Request {
	remote, renamed := unsigned(testBody), unsigned(testBody)
	remote.RemoteAddr, renamed.Host = afar, "shop.example"
	return []*http.Request{sign(remote, key, testBody, time.Now()), sign(renamed, key, testBody, time.Now())}
}

func TestGuestsKeysWorkFromLoopbackOnly(t *testing.T) {
	r := newRig(t)
	stored := r.addKey(access.Guest)
	synctest.Test(t, func(t *testing.T) {
		r.t = t
		r.wantAdmitted(signed(guestKey), Identity{"guest", "/", "guest"})
		r.wantAdmitted(signed(stored), identityOf(stored))
		r.wantRefused(signed(withSecret(guestKey, "other")), ErrMismatch)
		for _, request := range append(notLocal(guestKey), notLocal(stored)...) {
			r.wantRefused(request, ErrUnknownKey, "loopback")
		}
	})
}

func TestTheKeyGuestNeedsThePasswordGuest(t *testing.T) {
	r := newRig(t)
	setPassword := func(text string) {
		r.apply(broker.Definitions{Users: []access.User{{Name: access.Guest, Password: access.NewRabbitMQPassword(text)}}})
	}
	setPassword("changed")
	r.wantRefused(signed(guestKey), ErrUnknownKey, "while that user has that password")
	setPassword(access.Guest)
	r.wantAdmitted(signed(guestKey), identityOf(guestKey))
	must(t, r.Broker.Delete(broker.Key{Kind: broker.KindUser, User: access.Guest}))
	r.wantRefused(signed(guestKey), ErrUnknownKey)
}

func TestTheAnonymousUserTakesAllButStoredKeysAndWebPages(t *testing.T) {
	inBubble(t, func(r *rig) {
		madeUp := access.Key{ID: "test", Secret: "test"}
		r.AnonymousUser = "ann"
		stale := sign(unsigned(testBody), madeUp, "another body", time.Now().AddDate(-1, 0, 0))
		for _, request := range append(notLocal(madeUp), stale, unsigned(testBody), signed(withSecret(guestKey, "other"))) {
			r.wantAdmitted(request, Identity{User: "ann", VHost: "/"})
		}
		for request, region := range map[*http.Request]string{signed(madeUp): "eu-west-1", unsigned(""): "us-east-1"} {
			if claim, err := r.Begin(request); err != nil || claim.Region != region {
				r.t.Errorf("got %+v, %v; want the region %s", claim, err, region)
			}
		}
		r.wantAdmitted(signed(r.key), identityOf(r.key))
		r.wantRefused(signed(withSecret(r.key, "wrong")), ErrMismatch)

		posted, fetched, linked := signed(madeUp), signed(madeUp), signed(madeUp)
		posted.Header.Set("Origin", "http://"+posted.Host)
		fetched.Header.Set("Sec-Fetch-Site", "same-origin")
		linked.Method = http.MethodGet
		for _, request := range []*http.Request{posted, fetched, linked} {
			r.wantRefused(request, ErrUnknownKey, "web page")
		}

		r.AnonymousUser = access.Guest
		r.wantAdmitted(signed(madeUp), Identity{User: "guest", VHost: "/"})
		for _, request := range notLocal(madeUp) {
			r.wantRefused(request, ErrUnknownKey, "name another user")
		}
		r.AnonymousUser = "absent"
		r.wantRefused(signed(madeUp), ErrUnknownKey, "does not exist")
	})
}

func BenchmarkCheck(b *testing.B) {
	r := newRig(b)
	body := strings.Repeat("x", 10<<10)
	request, bytes := r.loggedIn(sign(unsigned(body), r.key, body, time.Now())), []byte(body)
	b.ReportAllocs()
	for b.Loop() {
		claim, err := r.Begin(request)
		must(b, err)
		_, err = claim.Verify(bytes)
		must(b, err)
	}
}
