package api

import (
	"math"
	"runtime"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

type node struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Running   bool   `json:"running"`
	Leader    bool   `json:"leader" jsonschema:"whether it leads shard 0"`
	Lag       uint64 `json:"lag" jsonschema:"how many of the leader's commits it lacks"`
	Role      string `json:"role" jsonschema:"voter, learner, expected, or empty if it has no replica"`
	Shards    []int  `json:"shards" jsonschema:"those that it has a replica of"`
	Leads     []int  `json:"leads" jsonschema:"the shards that it leads"`
	Leaving   bool   `json:"leaving,omitempty" jsonschema:"set while its replicas are being moved to other nodes"`
	Address   string `json:"address,omitempty"`
	DiskAlarm bool   `json:"disk_free_alarm"`
	Format    int    `json:"format" jsonschema:"the disk format that is in use, which is the same for all nodes"`
	Reads     int    `json:"reads_format,omitempty" jsonschema:"the newest disk format that it reads, if it is running"`
	// Partitions is always empty: a node that is cut off stops serving, and shows as not running.
	Partitions []string `json:"partitions"`

	// The rest is zero for a node that is not running. Only the node that answers has shares.
	Uptime      int64  `json:"uptime"`
	Processors  int    `json:"processors"`
	MemoryUsed  int64  `json:"mem_used"`
	MemoryLimit int64  `json:"mem_limit"`
	MemoryAlarm bool   `json:"mem_alarm"`
	DiskUsed    int64  `json:"disk_used"`
	DiskFree    *int64 `json:"disk_free,omitempty"`
	DiskLimit   int64  `json:"disk_free_limit"`

	Descriptors     int `json:"fd_used,omitempty"`
	DescriptorLimit int `json:"fd_total,omitempty"`
	Sockets         int `json:"sockets_used" jsonschema:"the file descriptors of clients that have logged in"`
	SocketLimit     int `json:"sockets_total,omitempty" jsonschema:"how many they may take"`

	Shares []memoryShare `json:"memory_shares,omitempty" jsonschema:"what holds the live data, which the memory alarm goes by"`
	Memory *memoryUse    `json:"memory,omitempty" jsonschema:"with memory=true"`
}

type memoryShare struct {
	Key    string `json:"share" jsonschema:"as in the metrics; other is what is in no share"`
	Name   string `json:"holds"`
	Used   int64  `json:"used"`
	Limit  int64  `json:"limit,omitempty"`
	Advice string `json:"advice" jsonschema:"what to do if it holds too much"`
}

func (n node) label() label { return label{name: n.Name} }

func (c *call) statuses() []sharding.NodeStatus {
	if c.options.Peers == nil {
		return []sharding.NodeStatus{sharding.OfOneShard(c.singleNode())}
	}
	return c.options.Peers.Nodes()
}

func (c *call) singleNode() cluster.Status {
	return cluster.Status{
		Name: c.options.Node, Role: cluster.Voter, Running: true, Leader: true, InStep: true, LowOnDisk: c.options.Alarm.ShortOf(alarm.Disk), Reads: c.broker.Format(),
	}
}

func nodes(c *call) (all []node) {
	for _, s := range c.statuses() {
		if !c.pathAllows("name", s.Name) {
			continue
		}
		n := node{Name: s.Name, Type: "disc", Running: s.Running, Leader: s.Leader, Lag: s.Lag, Role: s.Role, Address: s.Address, DiskAlarm: s.LowOnDisk}
		n.Format, n.Reads, n.Partitions = int(c.broker.Format()), int(s.Reads), []string{}
		n.Shards, n.Leads, n.Leaving = orEmpty(s.Shards), orEmpty(s.Leads), s.Leaving
		if s.Name == c.options.Node {
			c.addResources(&n)
		} else if s.Resources != nil {
			n.addReported(s.Resources)
		}
		if c.isSet("memory") {
			n.Memory = new(c.memoryOf(n))
		}
		all = append(all, n)
	}
	return all
}

func (n *node) addReported(r *cluster.Resources) {
	n.Uptime, n.Processors, n.MemoryUsed, n.MemoryLimit, n.MemoryAlarm = r.UptimeMillis, r.Processors, r.MemoryUsed, r.MemoryLimit, r.MemoryAlarm
	n.DiskUsed, n.DiskLimit = r.DiskUsed, r.DiskFreeLimit
	if r.DiskFree >= 0 {
		n.DiskFree = &r.DiskFree
	}
	if r.DescriptorLimit > 0 {
		n.Descriptors, n.DescriptorLimit, n.Sockets, n.SocketLimit = r.Descriptors, r.DescriptorLimit, r.Sockets, r.SocketLimit
	}
}

func (c *call) addResources(n *node) {
	footprint := c.broker.Footprint()
	n.Uptime, n.Processors = time.Since(c.broker.StartedAt()).Milliseconds(), min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	resident, live := c.options.Memory()
	n.Shares = convert(c.broker.Shares().Usage(live), func(part budget.Usage) memoryShare { return memoryShare(part) })
	n.MemoryUsed, n.MemoryLimit, n.MemoryAlarm = resident, c.options.MemoryLimit, c.options.Alarm.ShortOf(alarm.Memory)
	n.DiskUsed, n.DiskLimit = footprint.Disk, c.options.DiskFreeLimit
	if footprint.DiskFree >= 0 {
		n.DiskFree = &footprint.DiskFree
	}
	if c.options.Descriptors == nil {
		return
	}
	if d := c.options.Descriptors(); d.Limit > 0 {
		n.Descriptors, n.DescriptorLimit, n.Sockets, n.SocketLimit = d.Open, d.Limit, d.Clients, d.MaxClients
	}
}

// memoryUse has RabbitMQ's names for the two parts that CairnMQ can tell apart.
type memoryUse struct {
	Messages int64  `json:"binary" jsonschema:"the messages that are in memory"`
	Other    int64  `json:"other_system"`
	Strategy string `json:"strategy"`
	Total    struct {
		Resident int64 `json:"rss"`
	} `json:"total"`
}

func (c *call) memoryOf(n node) (use memoryUse) {
	if n.Name == c.options.Node {
		use.Messages = min(c.broker.Footprint().Paged, n.MemoryUsed)
	}
	use.Other, use.Strategy, use.Total.Resident = n.MemoryUsed-use.Messages, "rss", n.MemoryUsed
	return use
}

type nodeMemory struct {
	Memory memoryUse `json:"memory"`
}

// getMemory has zeros for a node that is down. Telegraf would drop a node for RabbitMQ's "not_available".
func getMemory(c *call) (nodeMemory, error) {
	n, err := only(nodes(c))
	return nodeMemory{c.memoryOf(n)}, err
}

type relativeMemory struct {
	Percent map[string]int64 `json:"memory"`
}

func getRelativeMemory(c *call) (relativeMemory, error) {
	absolute, err := getMemory(c)
	percent := func(bytes int64) int64 {
		return int64(math.Round(100 * float64(bytes) / float64(max(absolute.Memory.Total.Resident, 1))))
	}
	return relativeMemory{map[string]int64{"total": 100, "binary": percent(absolute.Memory.Messages), "other_system": percent(absolute.Memory.Other)}}, err
}

// checkNode is RabbitMQ's oldest health check, which answers 200 whatever its verdict.
func checkNode(c *call) (verdict, error) {
	n, err := only(nodes(c))
	if c.path("name") != "" && !n.Running {
		return verdict(healthyIf(false, "The node is not running")), err
	}
	ready, err := checkReady(c)
	return verdict(ready), err
}

type verdict health

// checkSpareNode fails if the loss of one more node would stop the cluster. A single node has none to lose.
func checkSpareNode(c *call) (health, error) {
	if c.options.Peers != nil {
		if err := c.options.Peers.CheckSpare(); err != nil {
			return healthyIf(false, "Without one more node "+err.Error()), nil
		}
	}
	return checkReady(c)
}
