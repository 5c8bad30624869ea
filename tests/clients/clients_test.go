package clients

import (
	"slices"
	"strconv"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// eachScenario runs a program once for each scenario, which maps to the reason
// why only CairnMQ can pass it, if there is one. The program is given the
// scenario, and two unused names for its queues and exchanges.
func eachScenario(t *testing.T, scenarios map[string]string, program ...string) {
	t.Parallel()
	for scenario, reason := range scenarios {
		t.Run(scenario, func(t *testing.T) {
			if reason != "" {
				harness.OnlyCairnMQ(t, reason)
			}
			c := harness.Connect(t)
			c.Broker.WantSuccess(t, slices.Concat(program, []string{scenario, c.Name(), c.Name()})...)
		})
	}
}

func TestPika(t *testing.T) {
	harness.NeedPython(t, "pika")
	eachScenario(t, map[string]string{
		"confirms": "", "returns": "", "direct_reply_to": "", "dead_letters": "", "delay": harness.NoDelays,
	}, "python3", "pika_client.py")
}

func TestAmqplib(t *testing.T) {
	harness.NeedTool(t, "install Node.js, and run npm ci in the repository's root", "node", "-e", "require('amqplib')")
	eachScenario(t, map[string]string{
		"routing": "", "carbonCopies": "", "deliveryLimit": "", "retry": harness.NoDelays,
	}, "node", "amqplib_client.js")
}

func TestCelery(t *testing.T) {
	harness.NeedPython(t, "celery")
	harness.Each(t, map[string]string{"classic": "classic", "quorum": "quorum"}, func(t *testing.T, queueType string) {
		c := harness.Connect(t)
		if queueType == "quorum" {
			c.DeleteLater("celery_delayed_delivery")
			for level := range 28 {
				c.DeleteLater("celery_delayed_" + strconv.Itoa(level))
			}
		}
		c.Broker.WantSuccess(t, "python3", "celery_client.py", queueType, c.Name())
	})
}
