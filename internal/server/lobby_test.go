package server

import (
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

func TestSilentConnectionsPushOutOnlyEachOther(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, http2 := range []bool{false, true} {
		h := newHTTPServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Peer", r.RemoteAddr) }), zerolog.Nop())
		h.admitThrough(&socket.Lobby{Capacity: 1})
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(err)
		go h.serve(listener)
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetUnencryptedHTTP2(http2)
		peer := func() string {
			response, err := (&http.Client{Transport: transport}).Get("http://" + listener.Addr().String())
			check(err)
			check(response.Body.Close())
			return response.Header.Get("Peer")
		}
		before := peer()
		var silent [2]net.Conn
		for i := range silent {
			silent[i], err = net.Dial("tcp", listener.Addr().String())
			check(err)
		}
		_, err = io.ReadAll(silent[0])
		check(err)
		if peer() != before {
			t.Errorf("a connection that had made a request was dropped; HTTP/2: %v", http2)
		}
		transport.CloseIdleConnections()
		check(silent[0].Close())
		check(silent[1].Close())
		check(listener.Close())
		h.stop()
	}
}
