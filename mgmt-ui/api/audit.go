package api

import (
	"fmt"
	"math"
	"strings"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
)

type auditView struct {
	ID       uint64 `json:"id"`
	Time     string `json:"time"`
	Action   string `json:"action" jsonschema:"a subject and a verb, such as queue.delete, or refusal"`
	User     string `json:"user"`
	Token    bool   `json:"token" jsonschema:"true if the user is a token's holder, and no stored user"`
	Address  string `json:"address"`
	Protocol string `json:"protocol"`
	VHost    string `json:"vhost"`
	Object   string `json:"object"`
	Detail   string `json:"detail"`
}

// labelAuditEntry orders the newest first, and lets a search find the action, the user, the object or the address.
func labelAuditEntry(at **broker.AuditEntry) label {
	e := *at
	return label{fmt.Sprintf("%016x", math.MaxUint64-e.ID), strings.Join([]string{e.Action, e.User, e.Object, e.Address}, " ")}
}

// labelByTime is for the trails of several shards, whose ids say nothing of each other.
func labelByTime(at **broker.AuditEntry) label {
	l := labelAuditEntry(at)
	l.vhost = fmt.Sprintf("%016x", math.MaxInt64-(*at).Time.UnixMilli()) + l.vhost
	return l
}

func listAudit(c *call) (listing[auditView], error) {
	labelOf := labelAuditEntry
	if c.partFor() != nil {
		labelOf = labelByTime
	}
	return list(c, func() ([]*broker.AuditEntry, error) { return c.broker.AuditTrail(), nil }, labelOf, func(at **broker.AuditEntry) auditView {
		e := *at
		return auditView{e.ID, timeOf(e.Time.UnixNano()), e.Action, e.User, e.Token, e.Address, e.Protocol, e.VHost, e.Object, e.Detail}
	})
}

func (c *call) caller() broker.Caller { return httplogin.Caller(c.request, protocolName, c.user) }

// administration changes records in the caller's name.
func (c *call) administration() broker.Administration { return c.broker.As(c.caller()) }

// audit records what the broker does not record by itself.
func (c *call) audit(action, object string) {
	c.broker.Audit(c.caller(), c.vhost, broker.Deed{Action: action, Object: object})
}
