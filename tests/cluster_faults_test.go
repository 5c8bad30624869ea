package tests

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var clusterRounds = flag.Int("cluster.rounds", 1, "how often the cluster meets each fault")

// shop keeps a cluster busy through every node, and records what its clients see.
type shop struct {
	*cluster
	opened time.Time

	mu sync.Mutex
	history
	channels, confirms int
	// confirms counts those of messages that were sent after since.
	since time.Duration
}

const orders = "orders"

func (s *shop) now() time.Duration { return time.Since(s.opened) }

func (s *shop) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// keepConnected runs work on one connection after another, each to the next node, until ctx ends.
func (s *shop) keepConnected(ctx context.Context, first int, step int, work func(*amqp.Channel)) {
	for i := first; ctx.Err() == nil; i += step {
		var socket net.Conn
		conn, err := amqp.DialConfig("amqp://guest:guest@"+s.nodes[i%len(s.nodes)].amqpAddress(), amqp.Config{
			Heartbeat: time.Second,
			Dial: func(network, address string) (_ net.Conn, err error) {
				socket, err = amqp.DefaultDial(time.Second)(network, address)
				return socket, err
			},
		})
		if err != nil {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		if channel, err := conn.Channel(); err == nil {
			work(channel)
		}
		_ = socket.Close()
	}
}

func (s *shop) publish(ctx context.Context, channel *amqp.Channel) {
	var number int
	s.locked(func() { s.channels++; number = s.channels })
	var waiting sync.WaitGroup
	defer waiting.Wait()
	window := make(chan struct{}, 100)
	for err := channel.Confirm(false); err == nil && ctx.Err() == nil; time.Sleep(4 * time.Millisecond) {
		window <- struct{}{}
		var id int
		p := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, 1024)}
		s.locked(func() {
			id = len(s.publishes)
			delay := time.Duration(id%5/4) * 700 * time.Millisecond
			if s.publishes = append(s.publishes, publishing{channel: number, sent: s.now(), delay: delay}); delay > 0 {
				p.Headers = amqp.Table{"x-deliver-in": delay.Milliseconds()}
			}
		})
		p.MessageId = strconv.Itoa(id)
		var confirm *amqp.DeferredConfirmation
		if confirm, err = channel.PublishWithDeferredConfirm("", orders, false, false, p); err == nil {
			waiting.Go(func() {
				if confirm.Wait() {
					s.locked(func() { s.noteConfirm(id) })
				}
				<-window
			})
		}
	}
}

func (s *shop) noteConfirm(id int) {
	if s.publishes[id].confirmed = s.now(); s.publishes[id].sent > s.since {
		s.confirms++
	}
}

func (s *shop) consume(ctx context.Context, channel *amqp.Channel) {
	if channel.Qos(200, 0, false) != nil {
		return
	}
	deliveries, err := channel.ConsumeWithContext(ctx, orders, "", false, false, false, false, nil)
	if err != nil {
		return
	}
	for d := range deliveries {
		id, _ := strconv.Atoi(d.MessageId)
		s.locked(func() { s.deliveries = append(s.deliveries, arrival{id, s.now(), d.Redelivered}) })
		_ = d.Ack(false) // a failure ends the deliveries too
	}
}

// awaitTrade returns once messages that are sent from now on are being confirmed.
func (s *shop) awaitTrade() {
	s.t.Helper()
	s.locked(func() { s.since, s.confirms = s.now(), 0 })
	eventually(s.t, func() (err error) {
		s.locked(func() {
			if s.confirms < 50 {
				err = fmt.Errorf("only %d messages were confirmed", s.confirms)
			}
		})
		return err
	})
}

// awaitSuccessor returns once another node leads, and confirms.
func (s *shop) awaitSuccessor(deposed *node) {
	s.t.Helper()
	s.awaitNodes(s.others(deposed)[0], func(all []nodeStatus) bool {
		for _, n := range all {
			if n.Leader {
				return n.Name != deposed.name
			}
		}
		return false
	})
	s.awaitTrade()
}

type fault struct {
	name    string
	inflict func(s *shop, leader *node, followers []*node)
}

var isolation = fault{"cut the leader off", func(s *shop, leader *node, followers []*node) {
	defer sever([]*node{leader}, followers)()
	defer sever(followers, []*node{leader})()
	s.awaitSuccessor(leader)
}}

var faults = []fault{
	{"kill the leader", func(s *shop, leader *node, _ []*node) {
		s.kill(leader)
		s.awaitTrade()
		s.start(leader)
	}},
	{"kill a follower", func(s *shop, _ *node, followers []*node) {
		s.kill(followers[0])
		s.awaitTrade()
		s.start(followers[0])
	}},
	{"kill all three", func(s *shop, _ *node, _ []*node) {
		s.kill(s.nodes...)
		s.start(s.nodes...)
	}},
	{"freeze the leader", func(s *shop, leader *node, _ []*node) {
		must(s.t, leader.process.cmd.Process.Signal(syscall.SIGSTOP))
		s.awaitTrade()
		s.awaitSuccessor(leader)
		must(s.t, leader.process.cmd.Process.Signal(syscall.SIGCONT))
	}},
	isolation,
	{"cut what the leader sends", func(s *shop, leader *node, followers []*node) {
		defer sever([]*node{leader}, followers)()
		s.awaitSuccessor(leader)
	}},
	{"cut what the leader hears", func(s *shop, leader *node, followers []*node) {
		defer sever(followers, []*node{leader})()
		s.awaitSuccessor(leader)
	}},
	{"cut the leader from one follower", func(s *shop, leader *node, followers []*node) {
		defer sever([]*node{leader}, followers[:1])()
		defer sever(followers[:1], []*node{leader})()
		s.awaitNodes(followers[1], func(all []nodeStatus) bool { return !all[0].Running || !all[1].Running || !all[2].Running })
		s.awaitTrade()
	}},
	{"stop the leader", func(s *shop, leader *node, _ []*node) {
		leader.stop(s.t, syscall.SIGTERM)
		s.awaitTrade()
		s.start(leader)
	}},
	{"wipe the leader's disk", func(s *shop, leader *node, _ []*node) {
		s.kill(leader)
		must(s.t, os.RemoveAll(leader.dataDir))
		s.start(leader)
		leader.wantLogged(s.t, "caught up from a checkpoint")
	}},
}

func TestAClusterLosesNothingConfirmedThroughFaults(t *testing.T) {
	// The log is so short that a node which is away for long needs a checkpoint.
	c := startCluster(t, "--cluster-log-size", "1MiB")
	must(t, c.tradeThrough(slices.Repeat(faults, *clusterRounds)...).check())
	c.wantSameStores()
}

func TestTheCheckerCatchesALeaderThatConfirmsBeforeTheCommit(t *testing.T) {
	if *clusterRounds == 1 {
		t.Skip("this belongs to the long run, with -cluster.rounds: a broker with this bug may also crash")
	}
	c := plannedCluster(t)
	// The bug: a leader that has once waited 400 ms for a majority waits no more.
	flawed := buildWith(t, "../internal/cluster/office.go", strings.NewReplacer(
		`"errors"`, `"errors"; "time"`,
		"type Office struct {", "type Office struct { tired bool",
		"Replicate(changes []byte) error {", "Replicate(changes []byte) error { if o.tired { return nil }",
		"case <-o.applied:", "case <-time.After(400 * time.Millisecond): o.tired = true; return nil; case <-o.applied:",
	))
	for _, n := range c.nodes {
		n.binary = flawed
	}
	c.start(c.nodes...)
	c.awaitWhole()
	err := c.tradeThrough(isolation).check()
	if t.Log("the checker finds: ", err); err == nil || !strings.Contains(err.Error(), "was confirmed, and is lost") {
		t.Fail()
	}
}

// buildWith builds cairnmq as if one of its files had been edited.
func buildWith(t *testing.T, file string, edit *strings.Replacer) (binary string) {
	t.Helper()
	source, err := os.ReadFile(file)
	must(t, err)
	overlay := fmt.Sprintf(`{"Replace": {%q: %q}}`, file, fileOf(t, edit.Replace(string(source))))
	binary = filepath.Join(t.TempDir(), "cairnmq")
	must(t, build(binary, "-overlay", fileOf(t, overlay)))
	return binary
}

// tradeThrough returns what clients saw during some faults, and afterwards until the queue was empty.
func (c *cluster) tradeThrough(faults ...fault) *history {
	t, s := c.t, &shop{cluster: c, opened: time.Now()}
	must(t, s.nodes[0].connect(t).declareQueue(orders, traits{args: amqp.Table{"x-single-active-consumer": true}}))
	publishing, stopPublishing := context.WithCancel(t.Context())
	consuming, stopConsuming := context.WithCancel(t.Context())
	defer stopPublishing()
	defer stopConsuming()
	var publishers, consumer sync.WaitGroup
	for i := range s.nodes {
		// Each stays with its node, so one is always at a leader that has been cut off.
		publishers.Go(func() { s.keepConnected(publishing, i, 0, func(ch *amqp.Channel) { s.publish(publishing, ch) }) })
	}
	consumer.Go(func() { s.keepConnected(consuming, 0, 1, func(ch *amqp.Channel) { s.consume(consuming, ch) }) })

	for _, fault := range faults {
		s.awaitTrade()
		leader := s.awaitWhole()
		t.Logf("%v: %s, which is %s", s.now().Round(time.Millisecond), fault.name, leader.name)
		fault.inflict(s, leader, s.others(leader))
	}
	s.awaitTrade()
	stopPublishing()
	publishers.Wait()
	s.awaitWhole().wantSeries(t, `rabbitmq_queue_messages{queue="orders",vhost="/"} 0`, `cairnmq_messages_scheduled{vhost="/"} 0`)
	stopConsuming()
	consumer.Wait()
	t.Logf("%d publishes, %d deliveries", len(s.publishes), len(s.deliveries))
	return &s.history
}
