package broker

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
)

// shareModel is what the members of a share have seen. The share always has the member "anchor", so it never has to drop a job.
type shareModel struct {
	*rig
	random    *rand.Rand
	qos       byte
	connected map[string]*device
	unacked   map[string][]mailbox.Delivery
	// sessions counts each client's fresh starts.
	sessions map[string]int
	// deadlines has every job, with 0 if it does not expire, and sentTo the session that first got it.
	deadlines map[string]int64
	sentTo    map[string]string
}

var shareMembers = []string{"anchor", "a", "b"}

func (g *shareModel) observe() {
	for _, name := range shareMembers {
		if g.connected[name] == nil {
			continue
		}
		for _, d := range g.connected[name].take() {
			job, session := idOf(d.Message), fmt.Sprint(name, g.sessions[name])
			switch first, deadline := g.sentTo[job], g.deadlines[job]; {
			case first == "" && deadline != 0 && deadline <= g.clock.Load():
				g.t.Fatalf("job %s was first sent after it expired", job)
			case first != "" && first != session && g.qos == 2:
				g.t.Fatalf("job %s went to %s and to %s", job, first, session)
			case len(d.Identifiers) != 1:
				g.t.Fatalf("job %s has the identifiers %v", job, d.Identifiers)
			}
			g.sentTo[job], g.unacked[name] = session, append(g.unacked[name], d)
		}
	}
}

func (g *shareModel) ack(name string, count int) {
	g.connected[name].use(func(box *mailbox.Mailbox) {
		for _, d := range g.unacked[name][:count] {
			box.Acknowledge(d.PacketID, g.qos)
		}
	})
	g.unacked[name] = g.unacked[name][count:]
}

func (g *shareModel) subscription() mailbox.Subscription {
	return mailbox.Subscription{Share: "g", Filter: "t", QoS: g.qos, Identifier: 1 + g.random.Uint32N(3)}
}

func (g *shareModel) connect(name string, fresh bool) {
	if fresh {
		g.sessions[name]++
	}
	g.connected[name], g.unacked[name] = g.arrive(mqttsession.Request{ClientID: name, Fresh: fresh, Expiry: time.Hour}), nil
	g.observe()
}

func (g *shareModel) publishJobs() {
	for range g.random.IntN(40) {
		job, properties := fmt.Sprint(len(g.deadlines)), persistent
		g.deadlines[job] = 0
		if g.random.IntN(3) == 0 {
			life := time.Duration(1+g.random.IntN(20)) * time.Second
			properties, g.deadlines[job] = livingFor(life), g.clock.Load()+int64(life)
		}
		g.send(onTopic(padded(job, 400), properties))
	}
}

func (g *shareModel) step() {
	name := shareMembers[g.random.IntN(len(shareMembers))]
	switch d, choice := g.connected[name], g.random.IntN(16); {
	case choice < 5:
		g.publishJobs()
	case choice == 5:
		g.advance(5 * time.Second)
	case choice == 6:
		g.restart(g.random.IntN(2) == 0, 3*time.Second)
		clear(g.connected)
	case d == nil || choice == 7:
		g.connect(name, name != "anchor" && g.random.IntN(2) == 0)
	case choice < 11:
		d.subscribe(g.subscription())
	case choice < 13 && name != "anchor":
		d.unsubscribe(g.subscription())
	case choice == 13:
		d.Close(time.Hour, true)
		delete(g.connected, name)
	default:
		g.ack(name, g.random.IntN(len(g.unacked[name])+1))
	}
	g.quiesce()
	g.observe()
}

func TestAShareDeliversEveryJobThroughChurnAndPowerCuts(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := &shareModel{
				rig: newRig(t, []int64{roomyBudget, tinyBudget}[seed/2%2]), random: rand.New(rand.NewPCG(seed, 0)), qos: 1 + byte(seed%2),
				connected: map[string]*device{}, unacked: map[string][]mailbox.Delivery{}, sessions: map[string]int{},
				deadlines: map[string]int64{}, sentTo: map[string]string{},
			}
			g.connect("anchor", false)
			g.connected["anchor"].subscribe(g.subscription())
			for range 100 {
				g.step()
			}
			for _, name := range shareMembers {
				g.connect(name, name != "anchor")
			}
			for len(g.unacked["anchor"]) > 0 {
				g.ack("anchor", len(g.unacked["anchor"]))
				g.observe()
			}
			for job, deadline := range g.deadlines {
				if g.sentTo[job] == "" && (deadline == 0 || deadline > g.clock.Load()) {
					t.Errorf("job %s was lost", job)
				}
			}
			g.quiesce()
			g.wantDefinitions(len(shareMembers) + 1)
		})
	}
}
