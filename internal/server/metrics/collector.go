package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/server/memory"
)

// collector reads the metrics of the node as a whole. Those of single objects are in objects.go.
type collector struct{ Options }

var processStart = time.Now()

// Describe sends nothing, which lets each metric be named where its value is read.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := scrape{out, map[string]*prometheus.Desc{}}
	c.collectNode(s)
	c.collectDescriptors(s)
	c.collectStanding(s)
	c.collectShares(s)
	c.collectCluster(s)
	if c.Broker != nil {
		c.collectBroker(s)
	}
}

// brokerCollector reads only what a cluster has once for each shard.
type brokerCollector struct{ collector }

func (c brokerCollector) Collect(out chan<- prometheus.Metric) {
	c.collectBroker(scrape{out, map[string]*prometheus.Desc{}})
}

const longestHold = "cairnmq_gate_longest_hold_seconds"

func (c collector) collectBroker(s scrape) {
	s.send(prometheus.GaugeValue, longestHold, "The longest that one operation kept all others waiting, in the last 60 to 90 seconds.",
		c.Broker.LongestHold().Seconds(), nil)
	c.collectShovels(s)
	c.collectClients(s)
	c.collectTasks(s)
	sum := c.sumVHosts()
	s.totals(sum.Totals)
	s.gauge("rabbitmq_queues", "Queues.", int64(sum.Queues))
	s.churn(c.Broker.Churn(), sum)
	s.gauge("rabbitmq_consumers", "Consumers.", int64(sum.Consumers))
	s.gauge("rabbitmq_global_consumers", "The same as rabbitmq_consumers.", int64(sum.Consumers))
}

// sumVHosts adds up the totals, queues and consumers. It starts again if a vhost is deleted meanwhile,
// since that would be counted twice or not at all, and Prometheus takes a counter's fall for a restart.
func (c collector) sumVHosts() broker.VHostInfo {
	for {
		deleted := c.Broker.DeletedVHosts()
		sum := broker.VHostInfo{Sums: broker.Sums{Totals: deleted}}
		for _, name := range c.Broker.VHostNames() {
			if v, err := c.Broker.VHost(name); err == nil {
				sum.Totals.Add(v.Totals)
				sum.Queues += v.Queues
				sum.Consumers += v.Consumers
			}
		}
		if c.Broker.DeletedVHosts() == deleted {
			return sum
		}
	}
}

func (c collector) collectNode(s scrape) {
	clusterName, footprint := c.ClusterName, broker.Footprint{}
	if c.Broker != nil {
		clusterName, footprint = c.Broker.ClusterName(clusterName), c.Broker.Footprint()
	} else {
		footprint.Disk, footprint.DiskFree = c.Disk()
	}
	s.gauge("rabbitmq_build_info", "Always 1; the label has the version.", 1, label{"rabbitmq_version", "CairnMQ " + c.Version})
	s.gauge("cairnmq_build_info", "Always 1; the label has the version.", 1, label{"version", c.Version})
	s.gauge("rabbitmq_identity_info", "Always 1; the labels name the node and its cluster.", 1,
		label{"rabbitmq_node", c.Node}, label{"rabbitmq_cluster", clusterName})
	s.gauge("rabbitmq_erlang_uptime_seconds", "Time since the process started, by the name that RabbitMQ's dashboard uses.", int64(time.Since(processStart).Seconds()))
	s.gauge("rabbitmq_process_resident_memory_bytes", "Resident memory of the process.", memory.Used())
	s.gauge("rabbitmq_resident_memory_limit_bytes", "The memory limit.", c.MemoryLimit)
	s.gauge("rabbitmq_alarms_memory_used_watermark", "1 while publishers are blocked for want of memory.", oneIf(c.Alarm.ShortOf(alarm.Memory)))
	s.gauge("rabbitmq_alarms_free_disk_space_watermark", "1 while publishers are blocked for want of disk space.", oneIf(c.Alarm.ShortOf(alarm.Disk)))
	s.gauge("rabbitmq_disk_space_available_limit_bytes", "The free space below which publishers are blocked.", c.DiskFreeLimit)
	if c.LogLinesDropped != nil {
		s.counter("cairnmq_log_lines_dropped_total", "Log lines dropped because standard error was not read fast enough.", c.LogLinesDropped())
	}
	s.gauge("cairnmq_disk_used_bytes", "Size of the data folder.", footprint.Disk)
	if footprint.DiskFree >= 0 {
		s.gauge("rabbitmq_disk_space_available_bytes", "Free space on the data folder's disk.", footprint.DiskFree)
	}
}

func (c collector) collectShares(s scrape) {
	shares := c.Shares
	if c.Broker != nil {
		shares = c.Broker.Shares()
	}
	for _, part := range shares.Usage(memory.Live()) {
		share := label{"share", part.Key}
		s.gauge("cairnmq_memory_share_bytes", "Memory that a share holds; the share \"other\" is the live data that is in none.", part.Used, share)
		if part.Limit > 0 {
			s.gauge("cairnmq_memory_share_limit_bytes", "The most that a share is meant to hold.", part.Limit, share)
		}
	}
}

func (c collector) collectDescriptors(s scrape) {
	d := c.Descriptors()
	if d.Limit == 0 {
		return
	}
	s.gauge("rabbitmq_process_max_fds", "The limit of file descriptors.", int64(d.Limit))
	if d.Open > 0 {
		s.gauge("rabbitmq_process_open_fds", "Open file descriptors.", int64(d.Open))
	}
	s.gauge("cairnmq_client_sockets", "File descriptors of clients that have logged in.", int64(d.Clients))
	s.gauge("cairnmq_client_sockets_limit", "The most that clients may take.", int64(d.MaxClients))
	s.gauge("rabbitmq_process_open_tcp_sockets", "The same as cairnmq_client_sockets.", int64(d.Clients))
	s.gauge("rabbitmq_process_max_tcp_sockets", "The same as cairnmq_client_sockets_limit.", int64(d.MaxClients))
	s.counter("cairnmq_client_sockets_refused_total", "Logins and requests refused for want of file descriptors.", d.Refused)
}

func (c collector) collectCluster(s scrape) {
	if c.Nodes == nil {
		return
	}
	for _, n := range c.Nodes() {
		node := label{"node", n.Name}
		s.gauge("cairnmq_cluster_node_running", "1 if the leader has just heard from the node.", oneIf(n.Running), node)
		s.gauge("cairnmq_cluster_node_leader", "1 for the leader of shard 0.", oneIf(n.Leader), node)
		s.gauge("cairnmq_cluster_node_voter", "1 if the node counts towards a majority.", oneIf(n.Role == cluster.Voter), node)
		s.gauge("cairnmq_cluster_node_lag", "Commits that the node lacks.", int64(n.Lag), node)
		s.gauge("cairnmq_cluster_node_disk_alarm", "1 while publishers are blocked for the node's disk space.", oneIf(n.LowOnDisk), node)
		s.gauge("cairnmq_cluster_node_replicas", "Shards that the node has a replica of.", int64(len(n.Shards)), node)
		s.gauge("cairnmq_cluster_node_leads", "Shards that the node leads.", int64(len(n.Leads)), node)
	}
}

func (c collector) collectClients(s scrape) {
	clients, channels := c.Broker.Clients(), 0
	var publishers, unconfirmed int64
	for _, client := range clients {
		info := client.Describe()
		channels, publishers = channels+info.Channels, publishers+oneIf(info.Published > 0)
		for _, channel := range client.Channels() {
			publishers, unconfirmed = publishers+oneIf(channel.Published > 0), unconfirmed+channel.Unconfirmed
		}
	}
	s.gauge("rabbitmq_global_publishers", "Open channels and MQTT connections that have published.", publishers)
	s.gauge("rabbitmq_channel_messages_unconfirmed", "Publishes over AMQP that await their confirm.", unconfirmed)
	s.gauge("rabbitmq_connections", "Open connections.", int64(len(clients)))
	s.gauge("rabbitmq_channels", "Open channels.", int64(channels))
}

func (c collector) collectTasks(s scrape) {
	counts := c.Broker.TaskCounts()
	s.gauge("cairnmq_tasks_running", "Deletes, moves, retries and replays that are running in the background.", counts[broker.TaskRunning])
	for _, state := range []broker.TaskState{broker.TaskDone, broker.TaskCancelled, broker.TaskFailed} {
		s.counter("cairnmq_tasks_ended_total", "Tasks that have ended, by how.", counts[state], label{"state", string(state)})
	}
}

// scrape is the metrics of one request on their way out.
type scrape struct {
	out   chan<- prometheus.Metric
	descs map[string]*prometheus.Desc
}

type label struct{ name, value string }

func (s scrape) gauge(name, help string, value int64, labels ...label) {
	s.send(prometheus.GaugeValue, name, help, float64(value), labels)
}

func (s scrape) counter(name, help string, value int64, labels ...label) {
	s.send(prometheus.CounterValue, name, help, float64(value), labels)
}

func (s scrape) send(kind prometheus.ValueType, name, help string, value float64, labels []label) {
	names, values := make([]string, len(labels)), make([]string, len(labels))
	for i, l := range labels {
		names[i], values[i] = l.name, l.value
	}
	if s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc(name, help, names, nil)
	}
	metric, err := prometheus.NewConstMetric(s.descs[name], kind, value, values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(s.descs[name], err)
	}
	s.out <- metric
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
