package mqtt

import (
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestAUserPropertyGivesAPublishItsID(t *testing.T) {
	f := harness.FleetOf5(t)
	c, d := f.Connect(t), f.Guest()
	queue := c.QueueWith(harness.WithArg("x-deduplication-window", 3_600_000))
	c.Bind(queue, "amq.topic", "t")
	id := &paho.PublishProperties{User: paho.UserProperties{{Key: "x-deduplication-header", Value: "reading-7"}}}
	for qos, body := range []string{"first", "at least once", "exactly once"} {
		d.Accepted(&paho.Publish{Topic: "t", QoS: byte(qos), Payload: []byte(body), Properties: id})
	}
	c.WantQueue(queue, "first")
}
