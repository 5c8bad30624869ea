package mqtt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

func TestLargePacketsArriveWholeAndGiveTheirBudgetBack(t *testing.T) {
	var sent []byte
	var bodies [][]byte
	for _, size := range []int{2000, busyInputSize - 4, busyInputSize - 3, 1, 2*busyInputSize - 4, 5*busyInputSize + 1} {
		body := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(body)
		sent, bodies = append(binary.AppendUvarint(append(sent, 0x30), uint64(size)), body...), append(bodies, body)
	}
	conn, peer := net.Pipe()
	go func() {
		_, _ = peer.Write(sent)
		_ = peer.Close()
	}()
	partials := &socket.Partials{Budget: 6 * busyInputSize, Share: new(budget.Share)}
	c := newConnection(NewServer(Options{Partials: partials}), conn)
	for _, want := range bodies {
		if _, got, err := c.nextPacket(len(sent)); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("a body of %d bytes was changed: %v", len(want), err)
		}
	}
	if !partials.Tight() {
		t.Fatal("the packet in hand is not charged")
	}
	if _, _, err := c.nextPacket(len(sent)); !errors.Is(err, io.EOF) || partials.Tight() {
		t.Fatalf("the last packet is still charged: %v", err)
	}
}
