package mqtt

import (
	"bytes"
	"errors"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
)

// publishing is the reader's state for what the client publishes.
type publishing struct {
	builder message.Builder
	key     []byte
	aliases map[uint32][]byte
}

func (c *connection) publish(flags byte, body []byte) error {
	p, err := packet.DecodePublish(c.version, flags, body)
	if err == nil {
		err = c.resolveAlias(&p)
	}
	if err == nil {
		err = c.awaitRoom()
	}
	if err != nil {
		return err
	}
	c.published.Add(1)
	a := answer{kind: packet.TypePubAck, id: p.ID}
	if p.QoS == 2 {
		a.kind = packet.TypePubRec
	}
	result, err := c.route(&p)
	if err != nil {
		// Where no answer can carry the refusal, closing is the only way to tell of it.
		refusal, ok := errors.AsType[*packet.Error](err)
		if !ok || p.QoS == 0 || c.version != packet.V5 || endsConnection(refusal.Code) {
			return err
		}
		a.code, a.refusal = refusal.Code, refusal
	} else if !result.Routed {
		a.code = packet.NoMatchingSubscribers
	}
	if p.QoS > 0 {
		c.answers.Add(result.Ticket, a)
	}
	return nil
}

func endsConnection(code packet.Code) bool {
	return code == packet.ProtocolError || code == packet.PacketTooLarge || code == packet.ReceiveMaxExceeded
}

func (c *connection) route(p *packet.Publish) (result broker.Published, err error) {
	m, err := c.newMessage(p)
	if err == nil {
		err = c.burst.Pace()
	}
	if err != nil {
		return result, err
	}
	var packetID uint16
	if p.QoS == 2 {
		packetID = p.ID
	}
	result, err = c.held.Publish(c.burst.Batch, m, packetID, c.maxUnreleased)
	switch {
	case errors.Is(err, mqttsession.ErrTooManyOpen):
		return result, packet.ReceiveMaxExceeded.Errorf("%v", err)
	case result.Refused && p.QoS > 0:
		return result, packet.QuotaExceeded.Errorf("%s; any other destinations have it", result.Refusal())
	}
	return result, c.asRefusal(err)
}

func (c *connection) resolveAlias(p *packet.Publish) error {
	alias, given := p.Properties.Get(packet.TopicAlias)
	switch {
	case given && (alias.Number == 0 || alias.Number > maxTopicAlias):
		return packet.TopicAliasInvalid.Errorf("a topic alias is from 1 to %d", maxTopicAlias)
	case len(p.Topic) == 0:
		p.Topic = c.aliases[alias.Number]
		if p.Topic == nil {
			return packet.ProtocolError.Errorf("PUBLISH has no topic, and no alias that stands for one")
		}
	case bytes.ContainsAny(p.Topic, "+#"):
		return packet.TopicInvalid.Errorf("a topic cannot have + or #")
	case given:
		if c.aliases == nil {
			c.aliases = map[uint32][]byte{}
		}
		c.setAlias(alias.Number, bytes.Clone(p.Topic))
	}
	return nil
}

// setAlias charges for a long topic, since a connection's weight allows only for short ones.
func (c *connection) setAlias(alias uint32, topic []byte) {
	if grown := max(len(topic), maxShort) - max(len(c.aliases[alias]), maxShort); grown != 0 {
		c.server.Partials.Add(c, int64(grown))
	}
	c.aliases[alias] = topic
}

func (c *connection) dropAliases() {
	for alias := range c.aliases {
		c.setAlias(alias, nil)
	}
}

// awaitRoom stops reading from a publisher while the alarm is raised.
func (c *connection) awaitRoom() error {
	if blocked := front.AdmitPublisher(c.server.Alarm); blocked != nil {
		return c.await(blocked.Cleared)
	}
	return nil
}

// await holds the reader up until a channel is closed, or the connection has to end.
func (c *connection) await(done <-chan struct{}) error {
	c.burst.End()
	c.blocked.Store(true) // before the flush, whose failure must end the wait
	defer c.blocked.Store(false)
	c.out.Flush()
	select {
	case <-done:
		return nil
	case <-c.interrupted:
		return c.interruption
	}
}

func (c *connection) acknowledge(kind packet.Type, body []byte) error {
	id, code, err := packet.DecodeAck(c.version, body)
	if err != nil {
		return err
	}
	reply, answers, known := answer{id: id}, false, false
	commit, err := c.use(func(box *mailbox.Mailbox) {
		switch {
		case kind == packet.TypePubAck:
			box.Acknowledge(id, 1)
		case kind == packet.TypePubRec && code >= packet.Unspecified:
			box.Acknowledge(id, 2)
		case kind == packet.TypePubRec:
			reply.kind = packet.TypePubRel
			answers, known = box.Received(id)
		case kind == packet.TypePubRel:
			reply.kind, answers, known = packet.TypePubComp, true, box.Release(id)
		default:
			box.Completed(id)
		}
	})
	if !known {
		reply.code = packet.PacketIDNotFound
	}
	if answers {
		c.answers.Add(commit, reply)
	}
	return err
}
