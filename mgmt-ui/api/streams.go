package api

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/stream"
)

type groupView struct {
	Name      string          `json:"name"`
	Lag       uint64          `json:"lag"`
	Missed    uint64          `json:"missed"`
	Members   []groupMember   `json:"members"`
	Positions []groupPosition `json:"positions"`
}

type groupMember struct {
	Tag        string `json:"consumer_tag"`
	Connection string `json:"connection_name"`
	Channel    int    `json:"channel"`
	Partitions []int  `json:"partitions"`
}

type groupPosition struct {
	Partition int    `json:"partition"`
	Offset    uint64 `json:"offset" jsonschema:"the lowest that is not yet acked"`
	Lag       uint64 `json:"lag"`
}

func viewGroup(g *broker.GroupInfo) groupView {
	view := groupView{Name: g.Name, Lag: g.Lag, Missed: g.Missed, Members: convert(g.Members, func(m broker.MemberInfo) groupMember {
		return groupMember{m.Tag, m.Connection, m.Channel, orEmpty(m.Partitions)}
	})}
	for partition, position := range g.Positions {
		view.Positions = append(view.Positions, groupPosition{partition, position.Offset, position.Lag})
	}
	return view
}

// groupTotals spares a client that watches many streams a request for the groups of each.
type groupTotals struct {
	Groups     int    `json:"groups"`
	MaxLag     uint64 `json:"max_lag"`
	Missed     uint64 `json:"missed"`
	Unattended int    `json:"unattended" jsonschema:"the groups that have a lag and no member"`
}

func (c *call) groupTotals(q *broker.QueueInfo) *groupTotals {
	groups, _ := c.broker.GroupSums(q.VHost, q.Name) // a stream that has just gone has none
	totals := &groupTotals{Groups: len(groups)}
	for _, g := range groups {
		totals.MaxLag, totals.Missed = max(totals.MaxLag, g.Lag), totals.Missed+g.Missed
		if g.Lag > 0 && len(g.Members) == 0 {
			totals.Unattended++
		}
	}
	return totals
}

func listGroups(c *call) (listing[groupView], error) {
	return list(c, func() ([]broker.GroupInfo, error) { return c.broker.Groups(c.vhost, c.path("stream")) },
		func(g *broker.GroupInfo) label { return label{name: g.Name} }, viewGroup)
}

type groupMove struct {
	Offset    json.RawMessage `json:"offset" required:"true" jsonschema:"first, next, a number, or an RFC 3339 time"`
	Partition *integer        `json:"partition"`
}

// UnmarshalJSON refuses an unknown key: a misspelt partition would move them all.
func (m *groupMove) UnmarshalJSON(text []byte) error {
	type plain groupMove
	return decodeStrictly(text, (*plain)(m))
}

func (m groupMove) start() (stream.Start, error) {
	text := strings.Trim(string(m.Offset), `"`)
	_ = json.Unmarshal(m.Offset, &text) // a string may have escapes
	if start, known := stream.Named(text); known {
		return start, nil
	}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil && offset >= 0 {
		return stream.AtOffset(offset), nil
	}
	if moment, err := time.Parse(time.RFC3339, text); err == nil {
		return stream.AtTime(moment), nil
	}
	return stream.Start{}, invalid("offset is %.40s, and must be first, next, a whole number from 0, or a time such as 2030-01-31T12:00:00Z", m.Offset)
}

func moveGroup(c *call, move groupMove) (stored, error) {
	session, sessionErr := c.session()
	to, err := move.start()
	if err := cmp.Or(sessionErr, err); err != nil {
		return false, err
	}
	partition := stream.AllPartitions
	if move.Partition != nil {
		partition = int(min(*move.Partition, math.MaxInt32))
		if partition < 0 {
			return false, invalid("partition is below 0; leave it out to move them all")
		}
	}
	isNew, err := session.Groups.Move(c.path("stream"), c.path("group"), partition, to)
	return stored(isNew), err
}

func deleteGroup(c *call) (done, error) {
	return c.act(func(s *broker.Session) error { return s.Groups.Delete(c.path("stream"), c.path("group")) })
}
