package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Span is a stretch of time, counted from the start of the test.
type Span struct{ From, To time.Duration }

// ProbeHistory is what Probes saw. A confirm shows that a vhost was served, at some time between a publish and itself.
type ProbeHistory struct {
	// Tenures are those of clients that held an exclusive queue: from the first confirm to the last publish that got one.
	Tenures []Span
	// Uses are the clerk's publishes, each up to its confirm.
	Uses []Span
	// Bans are from when the removal of the clerk's right had succeeded, to when it was about to be given back.
	Bans []Span
}

// Check wants no vhost served in two places, where two clients could each hold the queue, and no use of a right that is gone.
func (h *ProbeHistory) Check() error {
	var faults []error
	for i, a := range h.Tenures {
		for _, b := range h.Tenures[:i] {
			if max(a.From, b.From) < min(a.To, b.To) {
				faults = append(faults, fmt.Errorf("the vhost was served in two places from %v to %v", max(a.From, b.From), min(a.To, b.To)))
			}
		}
	}
	for _, ban := range h.Bans {
		for _, use := range h.Uses {
			if ban.From < use.From && use.To < ban.To {
				faults = append(faults, fmt.Errorf("a right was used %v after its removal had succeeded", use.From-ban.From))
			}
		}
	}
	return summarise(faults)
}

// Probes are two clients on each node of a cluster. One competes for an exclusive queue in a vhost, and
// holds it as long as it can. The other, the clerk, publishes there whether or not it has the right.
type Probes struct {
	cluster *Cluster
	began   time.Time
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	history ProbeHistory
}

const probePause = 20 * time.Millisecond

// StartProbes uses the vhost /.
func (c *Cluster) StartProbes() *Probes {
	p := &Probes{cluster: c, began: time.Now()}
	c.Nodes[0].AsGuest(c.T).AddUser("clerk", "")
	var ctx context.Context
	ctx, p.stop = context.WithCancel(c.T.Context())
	for i := range c.Nodes {
		p.running.Go(func() { c.keepConnectedAs(ctx, "guest:guest", "/", i, 0, func(ch *amqp.Channel) { p.hold(ctx, ch) }) })
		p.running.Go(func() { c.keepConnectedAs(ctx, "clerk:secret", "/", i, 0, func(ch *amqp.Channel) { p.use(ctx, ch) }) })
	}
	return p
}

func (p *Probes) now() time.Duration { return time.Since(p.began) }

func (p *Probes) note(change func(*ProbeHistory)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.history)
}

// keepPublishing tells of each publish that is confirmed, until one is not.
func (p *Probes) keepPublishing(ctx context.Context, channel *amqp.Channel, confirmed func(Span)) {
	defer time.Sleep(10 * probePause)
	for err := channel.Confirm(false); err == nil && ctx.Err() == nil; time.Sleep(probePause) {
		sent := p.now()
		confirm, err := channel.PublishWithDeferredConfirm("amq.direct", "", false, false, amqp.Publishing{})
		if err != nil || !confirm.Wait() {
			return
		}
		confirmed(Span{sent, p.now()})
	}
}

func (p *Probes) hold(ctx context.Context, channel *amqp.Channel) {
	_, _ = channel.QueueDeclare("lock", false, false, true, false, nil) // a refusal closes the channel
	var tenure Span
	p.keepPublishing(ctx, channel, func(s Span) { tenure = Span{cmp.Or(tenure.From, s.To), s.From} })
	if tenure.From != 0 {
		p.note(func(h *ProbeHistory) { h.Tenures = append(h.Tenures, tenure) })
	}
}

func (p *Probes) use(ctx context.Context, channel *amqp.Channel) {
	p.keepPublishing(ctx, channel, func(s Span) { p.note(func(h *ProbeHistory) { h.Uses = append(h.Uses, s) }) })
}

// Ban takes away the clerk's right to write, through a node. It returns when that has succeeded.
func (p *Probes) Ban(via *Node) (lift func()) {
	p.cluster.T.Helper()
	const route = "PUT /api/permissions/%2F/clerk"
	p.cluster.Insist(via, route, `{"configure": "", "write": "", "read": ".*"}`)
	from := p.now()
	return func() {
		p.note(func(h *ProbeHistory) { h.Bans = append(h.Bans, Span{from, p.now()}) })
		p.cluster.Insist(via, route, `{"configure": "", "write": ".*", "read": ".*"}`)
	}
}

// AwaitUse returns once the clerk has used its right again.
func (p *Probes) AwaitUse() {
	p.cluster.T.Helper()
	since := p.now()
	Eventually(p.cluster.T, func() (err error) {
		p.note(func(h *ProbeHistory) {
			if len(h.Uses) == 0 || h.Uses[len(h.Uses)-1].From < since {
				err = errors.New("the clerk cannot publish")
			}
		})
		return err
	})
}

func (p *Probes) Finish() *ProbeHistory {
	p.stop()
	p.running.Wait()
	p.cluster.T.Logf("%d tenures, %d uses of a right, %d bans", len(p.history.Tenures), len(p.history.Uses), len(p.history.Bans))
	return &p.history
}
