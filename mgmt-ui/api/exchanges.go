package api

import (
	"cmp"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// defaultExchange stands for the empty name, which a path cannot hold.
const defaultExchange = "amq.default"

func exchangeName(given string) string {
	if given == defaultExchange {
		return ""
	}
	return given
}

func (c *call) exchange() string { return exchangeName(c.path("exchange")) }

type exchangeView struct {
	Name       string        `json:"name"`
	VHost      string        `json:"vhost"`
	Type       string        `json:"type"`
	Durable    bool          `json:"durable"`
	AutoDelete bool          `json:"auto_delete"`
	Internal   bool          `json:"internal"`
	Arguments  table         `json:"arguments"`
	Policy     *string       `json:"policy"`
	Scheduled  int64         `json:"messages_scheduled"`
	Stats      exchangeStats `json:"message_stats"`
}

type exchangeStats struct {
	In         int64   `json:"publish_in"`
	InDetails  details `json:"publish_in_details"`
	Out        int64   `json:"publish_out"`
	OutDetails details `json:"publish_out_details"`
}

func (c *call) viewExchange(x *broker.ExchangeInfo) exchangeView {
	trend := c.sampler.trend(charts{}, observeExchange(x))
	return exchangeView{
		x.Name, x.VHost, x.Type, x.Durable, x.AutoDelete, x.Internal, table{x.Arguments}, orNull(x.Policy), x.Scheduled,
		exchangeStats{x.PublishedIn, trend.details(flowIn), x.PublishedOut, trend.details(flowOut)},
	}
}

func listExchanges(c *call) (listing[exchangeView], error) {
	return list(c, func() ([]broker.ExchangeInfo, error) { return gather(c.vhosts(member), c.broker.Exchanges), nil },
		func(x *broker.ExchangeInfo) label { return label{x.VHost, x.Name} }, c.viewExchange)
}

func getExchange(c *call) (exchangeView, error) {
	x, err := c.broker.Exchange(c.vhost, c.exchange())
	return c.viewExchange(&x), err
}

type exchangeSettings struct {
	Type string `json:"type"`
	queueSettings
	Internal flag `json:"internal"`
}

func (s exchangeSettings) spec(name string) exchange.Spec {
	return exchange.Spec{
		Name: name, Type: cmp.Or(s.Type, "direct"),
		Durable: bool(s.Durable), AutoDelete: bool(s.AutoDelete), Internal: bool(s.Internal), Arguments: s.Arguments.Table,
	}
}

func putExchange(c *call, settings exchangeSettings) (stored, error) {
	if err := checkDeclarable(c.exchange()); err != nil {
		return false, err
	}
	_, missing := c.broker.Exchange(c.vhost, c.exchange())
	_, err := c.act(func(s *broker.Session) error { return s.Topology.DeclareExchange(settings.spec(c.exchange())) })
	return missing != nil, err
}

func deleteExchange(c *call) (done, error) {
	if _, err := c.broker.Exchange(c.vhost, c.exchange()); err != nil {
		return done{}, err
	}
	return c.act(func(s *broker.Session) error { return s.Topology.DeleteExchange(c.exchange(), c.isSet("if-unused")) })
}
