package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

type health struct {
	Status string `json:"status" jsonschema:"ok or failed"`
	Reason string `json:"reason,omitempty"`
	Port   int    `json:"port,omitempty"`
}

var healthy = health{Status: "ok"}

func healthyIf(sound bool, otherwise string) health {
	if sound {
		return healthy
	}
	return health{Status: "failed", Reason: otherwise}
}

func (h health) httpStatus() int {
	if h.Status == healthy.Status {
		return http.StatusOK
	}
	return http.StatusServiceUnavailable
}

func checkAlive(c *call) (health, error) {
	select {
	case <-c.broker.Halted():
		return healthyIf(false, "The store has stopped"), nil
	default:
		return healthy, nil
	}
}

// checkReady passes under an alarm: a balancer that kept consumers away would prolong it.
func checkReady(c *call) (health, error) {
	if c.closed.Load() {
		return healthyIf(false, "The broker is stopping"), nil
	}
	return checkAlive(c)
}

// checkProbe is checkReady, and with caught-up also asks whether the cluster can count on the node that was called.
func checkProbe(c *call) (health, error) {
	if relay := socket.SlotIn(c.request.Context()).RelayedBy(); relay != 0 && c.query.Has("caught-up") && c.query.Get("caught-up") != "false" {
		if err := c.options.Peers.Node.CheckCaughtUp(relay); err != nil {
			return healthyIf(false, err.Error()), nil
		}
	}
	return checkReady(c)
}

// checkServed is checkReady, and with shards also asks whether each has a leader.
func checkServed(c *call) (health, error) {
	if c.isSharded() && c.vhost == "" {
		for _, s := range c.options.Peers.Statuses() {
			if s.Founder == nil && !s.Serving {
				return healthyIf(false, fmt.Sprintf("Shard %d has no leader", s.ID)), nil
			}
		}
	}
	return checkReady(c)
}

func checkAlarms(c *call) (health, error) {
	if c.isSharded() {
		for _, n := range c.statuses() {
			if len(n.Shards) > 0 && n.LowOnDisk || len(n.Leads) > 0 && n.Resources != nil && n.Resources.MemoryAlarm {
				return healthyIf(false, "An alarm is in effect on node "+n.Name), nil
			}
		}
	}
	return healthyIf(c.options.Alarm.Raised() == nil, "An alarm is in effect: the broker is "+c.options.Alarm.Reason()), nil
}

const noListener = "No active listener"

func checkPort(c *call) (health, error) {
	port, err := wholeNumber(c.path("port"), 65535)
	verdict := healthyIf(slices.ContainsFunc(c.listeners(), func(l listenerView) bool { return l.Port == int(port) }), noListener)
	verdict.Port = int(port)
	return verdict, err
}

var protocolAliases = map[string]string{"amqp091": "amqp", "amqp0-9-1": "amqp", "amqps": "amqp/ssl", "mqtts": "mqtt/ssl"}

func checkProtocols(c *call) (health, error) {
	for wanted := range strings.SplitSeq(strings.ToLower(c.path("protocols")), ",") {
		if !slices.ContainsFunc(c.options.Listeners, func(l Listener) bool { return l.Protocol == cmp.Or(protocolAliases[wanted], wanted) }) {
			return healthyIf(false, noListener+" for "+wanted), nil
		}
	}
	return healthy, nil
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func checkCertificate(c *call) (health, error) {
	count, err := strconv.ParseUint(c.path("within"), 10, 16)
	days := daysIn[c.path("unit")]
	if err != nil || days == 0 {
		return health{}, invalid("expected a number of days, weeks, months or years")
	}
	if c.options.CertificateExpiry == nil {
		return healthy, nil
	}
	expiry := c.options.CertificateExpiry()
	return healthyIf(expiry.After(c.broker.Now().AddDate(0, 0, int(count)*days)), "The certificate expires at "+expiry.UTC().Format(time.RFC3339)), nil
}
