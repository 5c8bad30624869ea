package mqtt

import (
	"net"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/store"
)

const subscribeToR, ping = "\x82\x06\x00\x02\x00\x01r\x00", "\xc0\x00"

// connectBehindAFetcher returns a client of a broker whose share for outboxes is full, as is the fund for fetched messages.
func connectBehindAFetcher(t *testing.T) (*model, *budget.Share) {
	b, err := broker.Open(broker.Options{Store: store.Options{Dir: "data", FS: store.NewMemoryFS(), MemTableSize: 1 << 20}, Log: zerolog.Nop()})
	must(t, err)
	share := &budget.Share{Limit: 1 << 20}
	share.Charge(share.Limit)
	outboxes := socket.NewOutboxes(share)

	var fetcher socket.Outbox // which is never flushed
	conn, _ := net.Pipe()
	fetcher.Attach(conn, nil, outboxes)
	body := strings.Repeat("x", 256<<10)
	fetcher.Reply(func(*socket.Parcel) { fetcher.ChargeFetchedLocked(len(body), body) })

	address, stop := serve(t, b, outboxes)
	t.Cleanup(stop)
	client := &model{t: t}
	client.connect(address)
	t.Cleanup(func() { _ = client.conn.Close() })
	return client, share
}

// ask sends a request, and reads packets of the given types.
func (m *model) ask(request string, want ...packet.Type) {
	m.t.Helper()
	m.write([]byte(request))
	for _, kind := range want {
		if header, _ := m.read(); header.Type != kind {
			m.t.Fatalf("got a packet of type %v, want %v", header.Type, kind)
		}
	}
}

func TestASubscriberPassesOnTheRoomThatItsRetainedMessagesDidNotNeed(t *testing.T) {
	client, share := connectBehindAFetcher(t)
	before := share.Used()
	const retainUnderR = "\x33\x06\x00\x01r\x00\x01x"
	client.ask(retainUnderR, packet.TypePubAck)
	client.ask(subscribeToR, packet.TypeSubAck, packet.TypePublish)
	client.ask(ping, packet.TypePingResp)
	if kept := share.Used() - before; kept >= share.Limit/8 {
		t.Errorf("%d bytes are still kept for it", kept)
	}
}

func TestASubscriberWithoutRetainedMessagesWaitsForNoRoom(t *testing.T) {
	client, share := connectBehindAFetcher(t)
	share.Charge(share.Limit) // so that no fund lends
	client.ask(subscribeToR, packet.TypeSubAck)
	client.ask(ping, packet.TypePingResp)
}
