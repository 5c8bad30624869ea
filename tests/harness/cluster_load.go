package harness

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Shop keeps a vhost of a cluster busy through every node, and records what its clients see.
type Shop struct {
	*Cluster
	vhost  string
	opened time.Time

	stopPublishing, stopConsuming context.CancelFunc
	publishers, consumers         sync.WaitGroup

	mu sync.Mutex
	History
	jobs               JobHistory
	channels, confirms int
	// confirms counts those of messages that were sent after since.
	since time.Duration
}

const orders = "orders"

func (s *Shop) now() time.Duration { return time.Since(s.opened) }

func (s *Shop) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// keepConnected runs work on one connection after another, each to the next node, until ctx ends.
func (s *Shop) keepConnected(ctx context.Context, first int, step int, work func(*amqp.Channel)) {
	s.keepConnectedAs(ctx, "guest:guest", s.vhost, first, step, work)
}

func (c *Cluster) keepConnectedAs(ctx context.Context, login, vhost string, first int, step int, work func(*amqp.Channel)) {
	for i := first; ctx.Err() == nil; i += step {
		var socket net.Conn
		conn, err := amqp.DialConfig("amqp://"+login+"@"+c.Nodes[i%len(c.Nodes)].AMQPAddress(), amqp.Config{
			Heartbeat: time.Second, Vhost: vhost,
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

func (s *Shop) publish(ctx context.Context, channel *amqp.Channel) {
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
			id = len(s.Publishes)
			delay := time.Duration(id%5/4) * 700 * time.Millisecond
			s.Publishes = append(s.Publishes, Publishing{Channel: number, Sent: s.now(), Delay: delay})
			if delay > 0 {
				p.Headers = amqp.Table{"x-deliver-in": delay.Milliseconds()}
			}
		})
		p.MessageId = strconv.Itoa(id)
		var confirm *amqp.DeferredConfirmation
		confirm, err = channel.PublishWithDeferredConfirm("", orders, false, false, p)
		if err == nil {
			waiting.Go(func() {
				if confirm.Wait() {
					s.locked(func() { s.noteConfirm(id) })
				}
				<-window
			})
		}
	}
}

func (s *Shop) noteConfirm(id int) {
	s.Publishes[id].Confirmed = s.now()
	if s.Publishes[id].Sent > s.since {
		s.confirms++
	}
}

func (s *Shop) consume(ctx context.Context, channel *amqp.Channel) {
	if channel.Qos(200, 0, false) != nil {
		return
	}
	deliveries, err := channel.ConsumeWithContext(ctx, orders, "", false, false, false, false, nil)
	if err != nil {
		return
	}
	for d := range deliveries {
		id, _ := strconv.Atoi(d.MessageId)
		s.locked(func() { s.Deliveries = append(s.Deliveries, Arrival{id, s.now(), d.Redelivered}) })
		_ = d.Ack(false) // a failure ends the deliveries too
	}
}

// AwaitTrade returns once messages that are sent from now on are being confirmed.
func (s *Shop) AwaitTrade() {
	s.T.Helper()
	s.locked(func() { s.since, s.confirms = s.now(), 0 })
	Eventually(s.T, func() (err error) {
		s.locked(func() {
			if s.confirms < 50 {
				err = fmt.Errorf("only %d messages were confirmed", s.confirms)
			}
		})
		return err
	})
}

// AwaitSuccessor returns once another node leads, and confirms.
func (s *Shop) AwaitSuccessor(deposed *Node) {
	s.T.Helper()
	s.AwaitNodes(s.Others(deposed)[0], func(all []NodeStatus) bool {
		for _, n := range all {
			if n.Leader {
				return n.Name != deposed.Name
			}
		}
		return false
	})
	s.AwaitTrade()
}

// Fault is something that TradeThrough does to a cluster under load.
type Fault struct {
	Name    string
	Inflict func(s *Shop, leader *Node, followers []*Node)
}

// OpenShop starts the traffic.
func (c *Cluster) OpenShop(vhost string) *Shop {
	s := &Shop{Cluster: c, vhost: vhost, opened: time.Now()}
	s.declare(orders, `{"x-single-active-consumer": true}`)
	var publishing, consuming context.Context
	publishing, s.stopPublishing = context.WithCancel(c.T.Context())
	consuming, s.stopConsuming = context.WithCancel(c.T.Context())
	for i := range s.Nodes {
		// Each publisher stays with one node. So when the leader is cut off, a publisher is still talking to it.
		s.publishers.Go(func() { s.keepConnected(publishing, i, 0, func(ch *amqp.Channel) { s.publish(publishing, ch) }) })
	}
	s.consumers.Go(func() { s.keepConnected(consuming, 0, 1, func(ch *amqp.Channel) { s.consume(consuming, ch) }) })
	s.startJobs(publishing, consuming)
	return s
}

func (s *Shop) declare(queue, arguments string) {
	s.Nodes[0].AsGuest(s.T).Want(http.StatusCreated, "PUT /api/queues/"+url.PathEscape(s.vhost)+"/"+queue, `{"durable": true, "arguments": `+arguments+"}")
}

// Close returns what the clients have seen, once the queues are empty. The cluster must be whole.
func (s *Shop) Close() (*History, *JobHistory) {
	s.T.Helper()
	s.stopPublishing()
	s.publishers.Wait()
	in := fmt.Sprintf(`vhost=%q} 0`, s.vhost)
	s.Nodes[0].WantSeries(s.T, `rabbitmq_queue_messages{queue="orders",`+in, `rabbitmq_queue_messages{queue="jobs",`+in, `cairnmq_messages_scheduled{`+in)
	s.stopConsuming()
	s.consumers.Wait()
	s.T.Logf("%d publishes, %d deliveries", len(s.Publishes), len(s.Deliveries))
	s.T.Logf("%d jobs were sent again, and %d deliveries of jobs", s.jobs.Resent, len(s.jobs.Deliveries))
	return &s.History, &s.jobs
}

// StartFIFOTraffic has clients on every node.
func (c *Cluster) StartFIFOTraffic() *FIFOTraffic {
	var endpoints []string
	for _, n := range c.Nodes {
		endpoints = append(endpoints, n.HTTPURL())
	}
	return StartFIFOTraffic(c.T, endpoints...)
}

// TradeThrough returns what clients saw during some faults, and afterwards until the queues were empty.
func (c *Cluster) TradeThrough(faults ...Fault) (*History, *JobHistory, *FIFOHistory) {
	s, fifo := c.OpenShop("/"), c.StartFIFOTraffic()
	for _, fault := range faults {
		s.AwaitTrade()
		fifo.AwaitProgress(1)
		leader := s.AwaitWhole()
		c.T.Logf("%v: %s, which is %s", s.now().Round(time.Millisecond), fault.Name, leader.Name)
		fault.Inflict(s, leader, s.Others(leader))
	}
	s.AwaitTrade()
	s.stopPublishing()
	payments := fifo.Finish()
	s.AwaitWhole()
	orders, jobs := s.Close()
	return orders, jobs, payments
}
