package api

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cairnmq/cairnmq/internal/broker"
)

type channel struct {
	broker.ChannelInfo
	of *broker.ConnectionInfo
}

func channelName(connection string, number int) string {
	return fmt.Sprintf("%s (%d)", connection, number)
}

func (ch *channel) label() label { return label{ch.of.VHost, channelName(ch.of.Name, ch.Number)} }

type channelView struct {
	Name       string `json:"name"`
	Number     int    `json:"number"`
	User       string `json:"user"`
	VHost      string `json:"vhost"`
	Node       string `json:"node"`
	State      string `json:"state"`
	Connection struct {
		named
		peer
	} `json:"connection_details"`
	Confirms       bool         `json:"confirm"`
	Transactional  bool         `json:"transactional"`
	Prefetch       int          `json:"prefetch_count"`
	GlobalPrefetch int          `json:"global_prefetch_count"`
	Consumers      int          `json:"consumer_count"`
	Unacked        int64        `json:"messages_unacknowledged"`
	Unconfirmed    int64        `json:"messages_unconfirmed"`
	Stats          channelStats `json:"message_stats"`
}

func (c *call) viewChannel(ch *channel) channelView {
	trend := c.sampler.trend(charts{}, observeChannel(ch.of.Name, ch.ChannelInfo))
	view := channelView{
		Name: ch.label().name, Number: ch.Number, User: ch.of.User, VHost: ch.of.VHost, Node: c.options.Node, State: "running",
		Confirms: ch.Confirms, Transactional: ch.Transactional, Prefetch: ch.Prefetch, GlobalPrefetch: ch.GlobalPrefetch,
		Consumers: ch.Consumers, Unacked: ch.Unacked, Unconfirmed: ch.Unconfirmed, Stats: trend.channelStats(),
	}
	view.Connection.Name, view.Connection.peer = ch.of.Name, peerAt(ch.of.Peer)
	return view
}

func channelsOf(connections []connection) (all []channel) {
	for i, one := range connections {
		for _, info := range one.client.Channels() {
			all = append(all, channel{info, &connections[i].ConnectionInfo})
		}
	}
	return all
}

func listChannels(c *call) (listing[channelView], error) {
	return list(c, func() ([]channel, error) {
		found, err := c.connections()
		return channelsOf(found), err
	}, (*channel).label, c.viewChannel)
}

type channelDetail struct {
	channelView
	ConsumerDetails []consumerView `json:"consumer_details"`
}

func (channelDetail) isLarge() {}

func getChannel(c *call) (channelDetail, error) {
	return snapshot(c, c.findChannel, func(detail channelDetail) int64 { return sizeOf(detail.ConsumerDetails) })
}

func (c *call) findChannel() (channelDetail, error) {
	name := c.path("channel")
	found, connectionErr := c.namedConnection(name[:max(strings.LastIndex(name, " ("), 0)])
	ch, err := only(keep(channelsOf(found), func(ch channel) bool { return ch.label().name == name }))
	if err := cmp.Or(connectionErr, err); err != nil {
		return channelDetail{}, err
	}
	consumers, err := c.broker.Consumers(ch.of.VHost)
	consumers = keep(consumers, func(one broker.ConsumerInfo) bool { return one.Connection == ch.of.Name && one.Channel == ch.Number })
	return channelDetail{c.viewChannel(&ch), convert(consumers, c.viewConsumer)}, err
}
