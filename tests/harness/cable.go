package harness

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Cable passes on connections. While it is cut their bytes wait, as they would behind a network that has failed.
type Cable struct {
	net.Listener
	Cut sync.RWMutex
	// PerKiB is the time that each of its connections takes to carry so much.
	PerKiB atomic.Int64
	to     atomic.Pointer[string]
}

func LayCable(t *testing.T, to string) *Cable {
	listener, err := net.Listen("tcp", AnyPort)
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	c := &Cable{Listener: listener}
	c.Redirect(to)
	go func() {
		for near, err := c.Accept(); err == nil; near, err = c.Accept() {
			go c.carry(near, *c.to.Load())
		}
	}()
	return c
}

// Redirect changes where new connections go. With no address they are closed at once.
func (c *Cable) Redirect(to string) { c.to.Store(&to) }

func (c *Cable) carry(near net.Conn, to string) {
	defer func() { _ = near.Close() }()
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer func() { _ = far.Close() }()
	var both sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		both.Go(func() {
			_, _ = io.Copy(ends[0], heldReader{ends[1], c})
			_ = ends[0].(*net.TCPConn).CloseWrite()
		})
	}
	both.Wait()
}

type heldReader struct {
	from io.Reader
	by   *Cable
}

func (r heldReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	time.Sleep(time.Duration(r.by.PerKiB.Load() * int64(n) >> 10))
	r.by.Cut.RLock()
	defer r.by.Cut.RUnlock()
	return n, err
}

// Sever cuts the cables from some nodes to others.
func Sever(from, to []*Node) (mend func()) {
	var cut []*Cable
	for _, a := range from {
		for _, b := range to {
			cut = append(cut, a.Cables[b.Name])
			a.Cables[b.Name].Cut.Lock()
		}
	}
	return func() {
		for _, c := range cut {
			c.Cut.Unlock()
		}
	}
}
