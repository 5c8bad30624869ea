package api

import "github.com/cairnmq/cairnmq/internal/broker"

type consumerView struct {
	Tag         string `json:"consumer_tag"`
	Prefetch    int    `json:"prefetch_count"`
	Unacked     int    `json:"messages_unacknowledged"`
	AckRequired bool   `json:"ack_required"`
	Exclusive   bool   `json:"exclusive"`
	Active      bool   `json:"active"`
	Unbound     bool   `json:"unbound,omitempty" jsonschema:"set if the queue limits concurrency, which cannot bind a consumer that needs no acks"`
	Activity    string `json:"activity_status"`
	Arguments   table  `json:"arguments"`
	Queue       struct {
		Name  string `json:"name"`
		VHost string `json:"vhost"`
	} `json:"queue"`
	Channel consumerChannel `json:"channel_details"`
}

type consumerChannel struct {
	Name       string `json:"name"`
	Number     int    `json:"number"`
	Connection string `json:"connection_name"`
	ShownName  string `json:"connection_shown_name" jsonschema:"the connection's shown_name"`
	User       string `json:"user"`
	Node       string `json:"node"`
	peer
}

func (c *call) viewConsumer(one broker.ConsumerInfo) consumerView {
	view := consumerView{
		Tag: one.Tag, Prefetch: one.Prefetch, Unacked: one.Unacked, AckRequired: !one.AutoAck, Exclusive: one.Exclusive,
		Active: one.Active, Unbound: one.Unbound, Activity: "up", Arguments: table{one.Arguments},
		Channel: consumerChannel{channelName(one.Connection, one.Channel), one.Channel, one.Connection, one.Connection, one.User, c.options.Node, peer{}},
	}
	view.Queue.Name, view.Queue.VHost = one.Queue, one.VHost
	if !one.Active {
		view.Activity = "waiting"
	}
	if client := c.broker.Client(one.Connection); client != nil {
		info := client.Describe()
		view.Channel.ShownName, view.Channel.peer = shownName(&info), peerAt(info.Peer)
	}
	return view
}

func listConsumers(c *call) (listing[consumerView], error) {
	return c.listOfConsumers(func() ([]broker.ConsumerInfo, error) { return gather(c.vhosts(member), c.broker.Consumers), nil })
}

func (c *call) listOfConsumers(find func() ([]broker.ConsumerInfo, error)) (listing[consumerView], error) {
	return list(c, find,
		func(one *broker.ConsumerInfo) label { return label{one.VHost, one.Queue} },
		func(one *broker.ConsumerInfo) consumerView { return c.viewConsumer(*one) })
}
