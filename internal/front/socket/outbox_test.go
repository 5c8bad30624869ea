package socket

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
)

type sender struct {
	resumed chan struct{}
	broken  chan error
}

func (s sender) Resume()          { s.resumed <- struct{}{} }
func (s sender) Broken(err error) { s.broken <- err }

// piped returns an outbox whose writes wait until the other end reads.
func piped(t *testing.T) (*Outbox, sender, net.Conn) {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = far.Close() })
	o, s := new(Outbox), sender{make(chan struct{}, 1), make(chan error, 1)}
	o.Attach(near, s, new(atomic.Int64))
	return o, s, far
}

func TestAnOutboxKeepsOrderAndResumesWhatItRefused(t *testing.T) {
	o, s, far := piped(t)
	var want strings.Builder
	o.Lock()
	for size := 1; o.AdmitLocked(); size = size*3 + 1 {
		text := strings.Repeat(string(rune('a'+size%26)), size)
		o.ParcelLocked().AppendText(text)
		o.ParcelLocked().AppendText("|")
		want.WriteString(text + "|")
	}
	o.Unlock()
	if o.Flush(); o.backlog.Load() != int64(want.Len()-FreeBytes) {
		t.Fatalf("%d unsent bytes count as a backlog of %d", want.Len(), o.backlog.Load())
	}
	got := make([]byte, want.Len())
	if _, err := io.ReadFull(far, got); err != nil || string(got) != want.String() {
		t.Fatalf("other bytes came: %v", err)
	}
	<-s.resumed
	if o.Finish(func(*Parcel) {}); o.backlog.Load() != 0 || o.sent != int64(want.Len()) {
		t.Fatalf("%d bytes count as sent, and %d as backlog", o.sent, o.backlog.Load())
	}
}

func TestAFailedWriteSealsTheOutboxAndRefundsItsBacklog(t *testing.T) {
	o, s, far := piped(t)
	for range 3 {
		o.Reply(func(p *Parcel) { p.AppendText(strings.Repeat("x", 2*FreeBytes)) })
		o.Flush()
	}
	_ = far.Close()
	o.FlushReplies(-1)
	if err := <-s.broken; err == nil || !o.sealed || o.backlog.Load() != 0 {
		t.Fatalf("after %v, sealed is %v and the backlog %d", err, o.sealed, o.backlog.Load())
	}
}
