package sharding

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// Service answers the calls that other shards make of one, by name.
type Service map[string]func(http.ResponseWriter, *http.Request) error

// ServeHTTP takes a request that Open has returned.
func (s Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := EnvelopeIn(r.Context()).Call
	err := fmt.Errorf("the node does not know the call %q: it needs a newer release", name)
	if serve := s[name]; serve != nil {
		err = serve(w, r)
	}
	if err != nil {
		kind, _ := errors.AsType[fault.Kind](err)
		w.WriteHeader(http.StatusConflict)
		_ = json.NewEncoder(w).Encode(failure{cmp.Or(kind, fault.Unavailable), err.Error()}) // this fails only if the caller has gone
	}
}

// failure is an error on its way to the caller.
type failure struct {
	Kind fault.Kind
	Text string
}

// Stream is the name of a call whose answer is bytes of any length.
type Stream[In any] string

// Open returns once the shard has begun to answer. It waits out an election.
func (name Stream[In]) Open(ctx context.Context, p *Peers, shard int, in In) (answer io.ReadCloser, _ error) {
	err := p.Persist(ctx, func() (_ int, err error) {
		answer, err = name.attempt(ctx, p, shard, in)
		return shard, err
	})
	return answer, err
}

func (name Stream[In]) attempt(ctx context.Context, p *Peers, shard int, in In) (io.ReadCloser, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, "/", bytes.NewReader(body)) // its method and path are valid
	response, err := p.Send(Envelope{Shard: shard, Call: string(name)}, r)
	if err != nil {
		return nil, err
	} else if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	var why failure
	if json.NewDecoder(response.Body).Decode(&why) != nil || why.Kind == fault.Unavailable {
		return nil, fault.Unavailable.Errorf("shard %d cannot answer: %s", shard, cmp.Or(why.Text, response.Status))
	}
	return nil, why.Kind.Errorf("%s", why.Text)
}

// Answer is where a Stream's is written.
type Answer struct {
	w     http.ResponseWriter
	begun bool
}

func (a *Answer) Write(p []byte) (int, error) {
	a.begun = true
	return a.w.Write(p)
}

// Flush sends what has been written. With nothing written, it lets Open return.
func (a *Answer) Flush() {
	a.begun = true
	_ = http.NewResponseController(a.w).Flush() // the next write reports a failure
}

// Serve adds the call to a service. An error after the answer has begun cuts that short.
func (name Stream[In]) Serve(s Service, serve func(context.Context, In, *Answer) error) {
	s[string(name)] = func(w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			return err
		}
		answer := &Answer{w: w}
		err := serve(r.Context(), in, answer)
		if err != nil && answer.begun {
			panic(http.ErrAbortHandler)
		}
		return err
	}
}

// Call is the name of a call whose answer is a value. Its errors keep their fault.Kind, and any other is a fault.Unavailable.
type Call[In, Out any] string

// On asks a shard, and waits out an election.
func (name Call[In, Out]) On(ctx context.Context, p *Peers, shard int, in In) (out Out, _ error) {
	answer, err := Stream[In](name).Open(ctx, p, shard, in)
	if err != nil {
		return out, err
	}
	err = decodeAnswer(answer, shard, &out)
	return out, err
}

// OnAny asks any shard that answers, and this node's own first. The call must be harmless to repeat.
func (name Call[In, Out]) OnAny(ctx context.Context, p *Peers, in In) (out Out, _ error) {
	err := p.Persist(ctx, func() (int, error) {
		shard, _ := p.Any(true)
		answer, err := Stream[In](name).attempt(ctx, p, shard, in)
		if err == nil {
			err = decodeAnswer(answer, shard, &out)
		}
		if errors.Is(err, fault.Unavailable) {
			err = NotBegun(err)
		}
		return shard, err
	})
	return out, err
}

func decodeAnswer(answer io.ReadCloser, shard int, into any) error {
	defer func() { _ = answer.Close() }()
	if err := json.NewDecoder(answer).Decode(into); err != nil {
		return fault.Unavailable.Errorf("shard %d has not answered: %v", shard, err)
	}
	return nil
}

// Serve adds the call to a service.
func (name Call[In, Out]) Serve(s Service, serve func(context.Context, In) (Out, error)) {
	Stream[In](name).Serve(s, func(ctx context.Context, in In, answer *Answer) error {
		out, err := serve(ctx, in)
		if err != nil {
			return err
		}
		return json.NewEncoder(answer).Encode(out)
	})
}
