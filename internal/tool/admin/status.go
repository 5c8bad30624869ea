package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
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
	UptimeMillis int64  `json:"uptime"`
	MemoryUsed   uint64 `json:"mem_used"`
	MemoryLimit  uint64 `json:"mem_limit"`
	MemoryAlarm  bool   `json:"mem_alarm"`
	DiskAlarm    bool   `json:"disk_free_alarm"`
	DiskUsed     uint64 `json:"disk_used"`
	DiskFree     int64  `json:"disk_free"`
	Sockets      int    `json:"sockets_used"`
	SocketLimit  int    `json:"sockets_total"`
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
	memory := humanize.IBytes(n.MemoryUsed) + " of " + humanize.IBytes(n.MemoryLimit)
	if n.MemoryAlarm {
		memory += "; ALARM: publishers are blocked"
	}
	disk := humanize.IBytes(n.DiskUsed) + " used"
	if n.DiskFree >= 0 {
		disk += ", " + humanize.IBytes(uint64(n.DiskFree)) + " free"
	}
	if n.DiskAlarm {
		disk += "; ALARM: publishers are blocked"
	}
	rows := []row{{"Memory", memory}, {"Disk", disk}}
	if n.SocketLimit > 0 {
		rows = append(rows, row{"Sockets", fmt.Sprintf("%d of %d for clients", n.Sockets, n.SocketLimit)})
	}
	return append(rows, row{"Uptime", seconds(time.Duration(n.UptimeMillis) * time.Millisecond)})
}
