package api

import (
	"net"
	"strconv"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
)

// rabbitMQVersion is the one whose API this follows. Tools turn features on by it.
const rabbitMQVersion = "4.2.0"

type product struct {
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductName     string `json:"product_name"`
	ProductVersion  string `json:"product_version"`
}

func (c *call) product() product { return product{rabbitMQVersion, "CairnMQ", c.options.Version} }

type overview struct {
	product
	ManagementVersion string         `json:"management_version"`
	ClusterName       string         `json:"cluster_name"`
	Node              string         `json:"node"`
	Listeners         []listenerView `json:"listeners"`
	ExchangeTypes     []feature      `json:"exchange_types"`
	QueueTotals       totals         `json:"queue_totals"`
	Stats             vhostStats     `json:"message_stats"`
	Objects           struct {
		Queues      int `json:"queues"`
		Exchanges   int `json:"exchanges"`
		Connections int `json:"connections"`
		Channels    int `json:"channels"`
		Consumers   int `json:"consumers"`
	} `json:"object_totals"`
}

type feature struct {
	Name    string `json:"name"`
	Enabled bool   `json:"enabled"`
}

type listenerView struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
}

func (c *call) listeners() []listenerView {
	return convert(c.options.Listeners, func(l Listener) listenerView {
		host, portText, _ := net.SplitHostPort(l.Address) // it has been bound
		port, _ := strconv.Atoi(portText)
		return listenerView{c.options.Node, l.Protocol, host, port}
	})
}

// getOverview sums only what the user may see.
func getOverview(c *call) (overview, error) {
	wanted, err := c.charts()
	vhosts := inspectVHosts(c.broker, c.vhosts(observer))
	observed := convert(vhosts, observeVHost)
	if c.user.Is(access.Monitoring) {
		observed = []observation{observeNode(c.broker, vhosts)}
	}
	trend := c.sampler.trend(wanted, observed...)
	o := overview{
		product: c.product(), ManagementVersion: rabbitMQVersion, ClusterName: c.clusterName(), Node: c.options.Node, Listeners: c.listeners(),
		ExchangeTypes: convert(exchange.Types, func(name string) feature { return feature{name, true} }),
		QueueTotals:   trend.totals(0), Stats: trend.vhostStats(),
	}
	for _, v := range vhosts {
		o.QueueTotals.Scheduled += v.Scheduled
		o.Objects.Queues += v.Queues
		o.Objects.Exchanges += v.Exchanges
		o.Objects.Consumers += v.Consumers
	}
	for _, client := range c.broker.Clients() {
		if info := client.Describe(); c.mayWatch(info.Owner()) {
			o.Objects.Connections++
			o.Objects.Channels += info.Channels
		}
	}
	return o, err
}
