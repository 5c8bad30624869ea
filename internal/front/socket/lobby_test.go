package socket

import (
	"errors"
	"io"
	"net"
	"slices"
	"testing"
)

func TestAFullLobbyDropsWhoHasWaitedLongest(t *testing.T) {
	lobby := Lobby{Capacity: 2}
	var conns, peers [4]net.Conn
	for i := range conns {
		conns[i], peers[i] = net.Pipe()
		lobby.Enter(conns[i])
		if i == 1 {
			lobby.Leave(conns[0])
		}
	}
	if _, err := peers[1].Read(nil); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	if waiting := []any{lobby.waiting.Front().Value.(entrant).conn, lobby.waiting.Back().Value.(entrant).conn}; !slices.Equal(waiting, []any{conns[2], conns[3]}) {
		t.Fatal("the newest two do not wait")
	}
}
