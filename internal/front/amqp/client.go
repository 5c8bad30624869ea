package amqp

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// This file makes a connection a broker.Client.

func newConnectionInfo(conn net.Conn) broker.ConnectionInfo {
	peer, local := socket.AddressOf(conn.RemoteAddr()), socket.AddressOf(conn.LocalAddr())
	return broker.ConnectionInfo{
		Name: fmt.Sprintf("%v -> %v", peer, local), Protocol: "AMQP 0-9-1", Peer: peer, Local: local, ConnectedAt: time.Now(),
	}
}

func (c *connection) Name() string { return c.info.Name }

func (c *connection) Describe() broker.ConnectionInfo {
	info := c.info
	info.Blocked, info.BytesReceived = c.blocked.Load(), c.in.received.Load()
	c.out.locked(func() { info.Channels, info.BytesSent = len(c.channels), c.out.SentLocked() })
	return info
}

func (c *connection) Channels() (infos []broker.ChannelInfo) {
	c.out.locked(func() {
		for _, ch := range c.channels {
			info := broker.ChannelInfo{
				Number: int(ch.id), Confirms: ch.confirms != nil, Transactional: ch.transaction != nil,
				Prefetch: ch.prefetch, GlobalPrefetch: ch.globalPrefetch, Consumers: len(ch.consumers),
				Unacked: int64(ch.unacked.live), Published: ch.published.Load(), Delivered: int64(ch.lastTag),
			}
			if ch.confirms != nil {
				info.Unconfirmed = ch.confirms.unconfirmedLocked()
			}
			infos = append(infos, info)
		}
	})
	slices.SortFunc(infos, func(a, b broker.ChannelInfo) int { return cmp.Compare(a.Number, b.Number) })
	return infos
}

func (c *connection) Disconnect(reason string) { c.interrupt(connectionForced.because("%s", reason)) }
