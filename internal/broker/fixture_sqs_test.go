package broker

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

const fixtureFIFO = "posted.fifo"

var fixtureReceive = ReceiveCall{Max: 2, Visibility: time.Hour, AttemptID: "attempt"}

func inGroup(body string) Outgoing {
	return Outgoing{Message: message.New("", fixtureFIFO, withHeaders(queue.PartitionKeyHeader, "group", queue.DeduplicationHeader, body), body)}
}

func (r *rig) sendTo(name string, messages ...Outgoing) []Sent {
	sent, err := r.Sender.Send(name, messages)
	r.must(err)
	return sent
}

// furnishSQS stores the attributes, receipts, delays and access keys that format 2 has added.
func (r *rig) furnishSQS() {
	r.must(r.Attributes.Create(fixtureFIFO, map[string]string{"FifoQueue": "true"}, map[string]string{"team": "billing"}))
	r.sendTo(fixtureFIFO, inGroup("first"), inGroup("second"))
	r.wantHidden(fixtureFIFO, fixtureReceive, "first#1 second#1")
	r.setAttributes(fixtureFIFO, "DelaySeconds", "600")
	late := inGroup("late")
	late.Delay, late.HasDelay = 2*time.Hour, true
	r.sendTo(fixtureFIFO, late, inGroup("third"))
	_, err := r.broker.AddAccessKey("guest", "/")
	r.must(err)
}

// wantSQSWhole looks for all that furnishSQS put in.
func (r *rig) wantSQSWhole() {
	described, err := r.Attributes.Describe(fixtureFIFO)
	r.must(err)
	if described.Set.Tags()["team"] != "billing" || described.Visible != 0 || described.NotVisible != 2 || described.Delayed != 2 {
		r.t.Errorf("the FIFO queue is %+v", described)
	}
	hidden := r.wantHidden(fixtureFIFO, fixtureReceive, "first#1 second#1")
	if again := r.sendTo(fixtureFIFO, inGroup("first"))[0]; !again.Repeat || again.MessageID != hidden[0].Message.Properties().Get(message.MessageID) {
		r.t.Errorf("a repeat gets %+v", again)
	}
	r.deleteHidden(fixtureFIFO, hidden[0])
	r.advance(10 * time.Minute)
	r.advance(2 * time.Hour)
	r.wantDrained(fixtureFIFO, "second", "third", "late")
	keys := r.broker.AccessKeys()
	if len(keys) != 1 {
		r.t.Fatalf("%d access keys", len(keys))
	}
	if key, _ := r.broker.AccessKey(keys[0].ID); key.User != "guest" || key.VHost != "/" || key.Secret == "" {
		r.t.Errorf("the access key is for '%s' in '%s', and its secret has %d bytes", key.User, key.VHost, len(key.Secret))
	}
}
