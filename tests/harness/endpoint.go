package harness

import (
	"syscall"
	"testing"
)

// Endpoint is an address for a broker's HTTP listener that outlasts restarts, at each of which the broker gets new ports.
type Endpoint struct {
	URL    string
	broker *Broker
	cable  *Cable
}

func (b *Broker) Endpoint(t *testing.T) *Endpoint {
	cable := LayCable(t, b.Process.Addresses["http"])
	return &Endpoint{"http://" + cable.Addr().String(), b, cable}
}

// Crash is kill -9 and a start on the same data. Unlike Broker.Restart, it may be called outside the test's goroutine.
func (e *Endpoint) Crash() error {
	e.cable.Redirect("") // Another test's broker may get the old port.
	killed := e.broker.Process
	e.broker.Process = nil
	if err := killed.End(syscall.SIGKILL); err != nil {
		return err
	}
	if err := e.broker.serve(); err != nil {
		return err
	}
	e.cable.Redirect(e.broker.Process.Addresses["http"])
	return nil
}
