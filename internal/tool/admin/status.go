package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

type overview struct {
	Product   string `json:"product_name"`
	Version   string `json:"product_version"`
	Node      string
	Listeners []struct {
		Protocol string
		Host     string `json:"ip_address"`
		Port     int
	}
	Objects  struct{ Connections, Channels, Exchanges, Queues, Consumers int64 } `json:"object_totals"`
	Messages struct {
		counts
		Scheduled int64 `json:"messages_scheduled"`
	} `json:"queue_totals"`
	Stats struct {
		Published struct{ Rate float64 } `json:"publish_details"`
		Delivered struct{ Rate float64 } `json:"deliver_get_details"`
	} `json:"message_stats"`
}

type node struct {
	Name         string
	Leader       bool
	UptimeMillis int64         `json:"uptime"`
	MemoryUsed   uint64        `json:"mem_used"`
	MemoryLimit  uint64        `json:"mem_limit"`
	MemoryAlarm  bool          `json:"mem_alarm"`
	DiskAlarm    bool          `json:"disk_free_alarm"`
	DiskUsed     uint64        `json:"disk_used"`
	DiskFree     int64         `json:"disk_free"`
	Sockets      int           `json:"sockets_used"`
	SocketLimit  int           `json:"sockets_total"`
	Shares       []memoryShare `json:"memory_shares"`
}

type memoryShare struct {
	Share, Holds, Advice string
	Used, Limit          uint64
}

// Status prints the overview, and for a monitoring user the node's memory and disk.
func (c *Console) Status(ctx context.Context) error {
	var summary json.RawMessage
	if err := c.call(ctx, route(http.MethodGet, "overview"), &summary); err != nil {
		return err
	}
	nodes := json.RawMessage("[]")
	if err := c.call(ctx, route(http.MethodGet, "nodes"), &nodes); err != nil && !refusedWith(err, http.StatusUnauthorized) {
		return err
	}
	document := fmt.Appendf(nil, `{"overview": %s, "nodes": %s}`, summary, nodes)
	if c.JSON {
		return writeJSON(c.Out, document)
	}
	var status struct {
		Overview overview
		Nodes    []node
	}
	if err := decode(document, &status); err != nil {
		return err
	}
	rows := status.Overview.rows()
	for _, n := range status.Nodes {
		if n.Leader {
			rows = append(rows, n.rows()...)
		} else if n.DiskAlarm {
			rows = append(rows, row{"Disk of " + n.Name, "low; ALARM: publishers are blocked"})
		}
	}
	return writeTable(c.Out, rows)
}

func (o overview) rows() []row {
	rows := []row{{"Broker", fmt.Sprintf("%s %s, %s", o.Product, o.Version, o.Node)}}
	for _, l := range o.Listeners {
		rows = append(rows, row{"Listener", l.Protocol + " " + net.JoinHostPort(l.Host, strconv.Itoa(l.Port))})
	}
	n, m := o.Objects, o.Messages
	return append(rows,
		row{"Clients", fmt.Sprintf("%d connections, %d channels, %d consumers", n.Connections, n.Channels, n.Consumers)},
		row{"Topology", fmt.Sprintf("%d exchanges, %d queues", n.Exchanges, n.Queues)},
		row{"Messages", fmt.Sprintf("%d ready, %d unacked, %d delayed, %d scheduled", m.Ready, m.Unacked, m.Delayed, m.Scheduled)},
		row{"Rates", fmt.Sprintf("%.1f/s published, %.1f/s delivered", o.Stats.Published.Rate, o.Stats.Delivered.Rate)},
	)
}

func (n node) rows() []row {
	disk := humanize.IBytes(n.DiskUsed) + " used"
	if n.DiskFree >= 0 {
		disk += ", " + humanize.IBytes(uint64(n.DiskFree)) + " free"
	}
	if n.DiskAlarm {
		disk += "; ALARM: publishers are blocked"
	}
	rows := append(n.memoryRows(), row{"Disk", disk})
	if n.SocketLimit > 0 {
		rows = append(rows, row{"Sockets", fmt.Sprintf("%d of %d for clients", n.Sockets, n.SocketLimit)})
	}
	return append(rows, row{"Uptime", seconds(time.Duration(n.UptimeMillis) * time.Millisecond)})
}

// memoryRows names the shares that hold anything, the largest first. During an alarm each gets a row, and the largest its advice.
func (n node) memoryRows() []row {
	total := humanize.IBytes(n.MemoryUsed) + " of " + humanize.IBytes(n.MemoryLimit)
	// A broker of an earlier release reports no shares.
	shares := slices.DeleteFunc(n.Shares, func(s memoryShare) bool { return s.Used == 0 })
	slices.SortStableFunc(shares, func(a, b memoryShare) int { return cmp.Compare(b.Used, a.Used) })
	if !n.MemoryAlarm {
		var parts []string
		for _, s := range shares {
			parts = append(parts, s.Share+" "+humanize.IBytes(s.Used))
		}
		if len(parts) > 0 {
			total += " (" + strings.Join(parts, ", ") + ")"
		}
		return []row{{"Memory", total}}
	}
	rows := []row{{"Memory", total + "; ALARM: publishers are blocked"}}
	for _, s := range shares {
		size := humanize.IBytes(s.Used)
		if s.Limit > 0 {
			size += " of " + humanize.IBytes(s.Limit)
		}
		rows = append(rows, row{"", size + " for " + s.Holds})
	}
	if len(shares) > 0 {
		rows = append(rows, row{"Advice", shares[0].Advice})
	}
	return rows
}
