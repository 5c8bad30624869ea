package amqp

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	client "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/broker"
)

func (s *testServer) apply(d broker.Definitions) {
	s.t.Helper()
	_, err := s.Broker.Apply(d)
	must(s.t, err)
}

func TestLosingTheVHostClosesAConnection(t *testing.T) {
	for _, key := range []broker.Key{
		{Kind: broker.KindUser, User: "guest"}, {Kind: broker.KindVHost, VHost: "/"}, {Kind: broker.KindPermission, VHost: "/", User: "guest"},
	} {
		s := serve(t, nil)
		c := s.connect()
		_, err := c.Consume("q", "", false, false, false, false, nil)
		must(t, errors.Join(err, s.Broker.Delete(key)))
		wantClose(t, c.closed, client.ConnectionForced, "no longer has access")
	}
}

func TestALostRightReachesAnOpenChannel(t *testing.T) {
	s := serve(t, nil)
	c := s.connect()
	cancelled, closed := c.NotifyCancel(make(chan string, 1)), c.NotifyClose(make(chan *client.Error, 1))
	deliveries, err := c.Consume("q", "tag", true, false, false, false, nil)
	must(t, errors.Join(err, c.Publish("", "q", false, false, client.Publishing{})))
	receive(t, deliveries)
	s.apply(broker.Definitions{Permissions: []broker.Permission{{VHost: "/", User: "guest"}}})
	receive(t, cancelled)
	must(t, c.Publish("", "q", false, false, client.Publishing{}))
	wantClose(t, closed, client.AccessRefused, "write access to exchange 'amq.default' in vhost '/' refused for user 'guest'")
}

func TestAChannelOrAConnectionPastItsLimitIsNotAllowed(t *testing.T) {
	s := serve(t, nil)
	s.apply(broker.Definitions{Limits: []broker.Limit{{User: "guest", Name: broker.MaxChannels, Value: 1}, {VHost: "/", Name: broker.MaxConnections, Value: 1}}})
	c := s.connect()
	if _, err := client.Dial("amqp://guest:guest@" + s.address); err == nil || len(s.Broker.Clients()) != 1 {
		t.Fatalf("a second connection: %v", err)
	}
	must(t, c.Close())
	_, err := c.conn.Channel()
	must(t, err)
	_, _ = c.conn.Channel()
	wantClose(t, c.closed, client.NotAllowed, "max-channels")
}

func TestAConnectionCanBeDescribedWhileItWorks(t *testing.T) {
	s := serve(t, nil)
	c := s.connect()
	described := s.Broker.Clients()[0]
	var done atomic.Bool
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer done.Store(true)
	watcher.Go(func() {
		for !done.Load() {
			described.Describe()
			described.Channels()
			_, _ = s.Broker.Consumers("/")
		}
	})
	const rounds = 10
	for round := range rounds {
		ch, err := c.conn.Channel()
		must(t, errors.Join(err, ch.Qos(7, 0, false), ch.Tx(), ch.TxCommit(), ch.Close()))
		ch, err = c.conn.Channel()
		must(t, errors.Join(err, ch.Qos(7, 0, false), ch.Confirm(false)))
		deliveries, err := ch.Consume("q", "", false, false, false, false, nil)
		confirms := ch.NotifyPublish(make(chan client.Confirmation, 1))
		must(t, errors.Join(err, ch.Publish("", "q", false, false, client.Publishing{})))
		receive(t, confirms)
		delivery := receive(t, deliveries)
		channels := described.Channels()
		want := broker.ChannelInfo{Number: channels[1].Number, Confirms: true, Prefetch: 7, Consumers: 1, Unacked: 1, Published: 1, Delivered: 1}
		if len(channels) != 2 || channels[1] != want {
			t.Fatalf("round %d: %+v", round, channels)
		}
		must(t, errors.Join(delivery.Ack(false), ch.Close()))
	}
	info := described.Describe()
	if info.User != "guest" || info.Channels != 1 || info.BytesSent == 0 || info.BytesReceived == 0 || !strings.HasSuffix(info.Name, s.address) {
		t.Errorf("%+v", info)
	}
	if vhost, err := s.Broker.VHost("/"); err != nil || vhost.Totals.Confirmed != rounds {
		t.Errorf("%+v, %v", vhost, err)
	}
}
