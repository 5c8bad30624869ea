package sigv4

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/store"
)

const (
	testBody = `{"QueueName":"orders"}`
	// afar is only ever the stated peer of a request that is made in memory.
	afar = "192.0.2.1:40000"
)

// rig is a Checker on a broker in memory, whose user ann has a key for the vhost shop.
type rig struct {
	*Checker
	t   testing.TB
	key access.Key
	log bytes.Buffer
}

func newRig(t testing.TB) *rig {
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: store.NewMemoryFS(), PagingBudget: 1 << 20, MemTableSize: 1 << 20, Shares: budget.Divide(16 << 20)},
		// Signatures must go by the real clock, wherever that of messages is.
		Now: func() time.Time { return time.Now().AddDate(1, 0, 0) },
	})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	r := &rig{t: t}
	r.Checker = &Checker{Broker: b, Log: zerolog.New(zerolog.SyncWriter(&r.log))}
	r.apply(broker.Definitions{VHosts: []broker.VHost{{Name: "shop"}}, Users: []access.User{{Name: "ann", Password: access.Password{Algorithm: access.SHA256}}}})
	r.key = r.addKey("ann")
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) apply(d broker.Definitions) {
	_, err := r.Broker.Apply(d)
	must(r.t, err)
}

func (r *rig) addKey(user string) access.Key {
	key, err := r.Broker.AddAccessKey(user, "shop")
	must(r.t, err)
	return key
}

// unsigned returns a request from loopback, on a connection that has not logged in.
func unsigned(body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.RemoteAddr, r.Host = "127.0.0.1:40000", "localhost:15672"
	r.Header.Set(targetHeader, "AmazonSQS.CreateQueue")
	return r
}

func signed(key access.Key) *http.Request { return sign(unsigned(testBody), key, testBody, time.Now()) }

// sign uses the package's own arithmetic, which the vectors hold against that of Amazon's SDKs.
func sign(r *http.Request, key access.Key, body string, at time.Time) *http.Request {
	at = at.UTC()
	s := signature{scope: at.Format(dayLayout) + "/eu-west-1/sqs/aws4_request", headers: "host;x-amz-date;x-amz-target", signedAt: at}
	r.Header.Set("X-Amz-Date", at.Format(timeLayout))
	signingKey, _ := new(signingKeys).find(key, s.scope)
	r.Header.Set("Authorization", fmt.Sprintf("%s Credential=%s/%s, SignedHeaders=%s, Signature=%x",
		algorithm, key.ID, s.scope, s.headers, s.compute(r, sha256.Sum256([]byte(body)), signingKey)))
	return r
}

// onConnection gives a request a connection, and returns that too.
func onConnection(r *http.Request) (*http.Request, net.Conn, *socket.Slot) {
	near, far := net.Pipe()
	slot := socket.NewQuota(socket.Shares{Clients: 1}).Adopt(near)
	return r.WithContext(socket.WithSlot(context.Background(), slot)), far, slot
}

func (r *rig) loggedIn(request *http.Request) *http.Request {
	request, _, slot := onConnection(request)
	must(r.t, slot.Admit())
	return request
}

// check does what a front does.
func (r *rig) check(request *http.Request) (who Identity, body []byte, _ error) {
	claim, err := r.Begin(request)
	if err != nil {
		return who, nil, err
	}
	body, err = io.ReadAll(request.Body)
	if err != nil {
		return who, nil, err
	}
	who, err = claim.Verify(body)
	return who, body, err
}

func (r *rig) wantAdmitted(request *http.Request, want Identity) {
	r.t.Helper()
	if got, _, err := r.check(request); err != nil || got != want {
		r.t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func (r *rig) wantRefused(request *http.Request, kind error, mentions ...string) {
	r.t.Helper()
	who, _, err := r.check(request)
	if !errors.Is(err, kind) || who != (Identity{}) {
		r.t.Errorf("got %+v, %v; want %q about %q", who, err, kind, mentions)
		return
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			r.t.Errorf("%q does not mention %q", err, mention)
		}
	}
}

func identityOf(key access.Key) Identity { return Identity{key.User, key.VHost, key.ID} }

func withSecret(key access.Key, secret string) access.Key {
	key.Secret = secret
	return key
}
