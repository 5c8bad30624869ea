package mqtt

import (
	"errors"
	"strings"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/mailbox"
)

// parseFilter returns a subscription without its options, or why there can be none.
func parseFilter(text string) (*mailbox.Subscription, *packet.Error) {
	var s mailbox.Subscription
	if rest, shared := strings.CutPrefix(text, "$share/"); shared {
		s.Share, text, _ = strings.Cut(rest, "/")
		if s.Share == "" || strings.ContainsAny(s.Share, "+#") {
			return nil, packet.FilterInvalid.Errorf("a share's name cannot be empty, or have + or #")
		}
	}
	if text == "" {
		return nil, packet.FilterInvalid.Errorf("a topic filter cannot be empty")
	}
	levels := strings.Split(text, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && (len(level) > 1 || level == "#" && i+1 < len(levels)) {
			return nil, packet.FilterInvalid.Errorf("in a topic filter, + is a whole level, and # the whole last one")
		}
	}
	s.Filter = swapped(text)
	return &s, nil
}

// request is a SUBSCRIBE or an UNSUBSCRIBE on its way.
type request struct {
	packet.Subscribe
	// valid has the subscriptions of the filters at these indexes.
	valid   []*mailbox.Subscription
	indexes []int
	codes   []packet.Code
	refusal *packet.Error // the last
}

func (r *request) refuse(index int, refusal *packet.Error) {
	r.codes[index], r.refusal = refusal.Code, refusal
}

func (c *connection) changeSubscriptions(kind packet.Type, body []byte) (err error) {
	var r request
	r.Subscribe, err = packet.DecodeSubscribe(c.version, kind, body)
	if err != nil {
		return err
	}
	r.codes = make([]packet.Code, len(r.Filters))
	if size := len(packet.AppendSubAck(nil, c.version, kind, r.ID, r.codes, nil)); size > c.maxPacket {
		return packet.PacketTooLarge.Errorf("the answer to %d filters has %d bytes, and the client takes %d", len(r.Filters), size, c.maxPacket)
	}
	for i, f := range r.Filters {
		s, refusal := parseFilter(f.Text)
		switch {
		case refusal != nil:
			r.refuse(i, refusal)
		case s.Share != "" && f.NoLocal:
			return packet.ProtocolError.Errorf("a shared subscription cannot have No Local")
		default:
			s.QoS, s.NoLocal, s.KeepsRetain, s.Identifier = f.QoS, f.NoLocal, f.RetainAsPublished, r.Identifier
			r.valid, r.indexes = append(r.valid, s), append(r.indexes, i)
		}
	}
	c.burst.End()
	if kind == packet.TypeUnsubscribe {
		return c.unsubscribe(&r)
	}
	return c.subscribe(&r)
}

func (c *connection) answerRequest(kind packet.Type, r *request) {
	appendAnswer := func(dst []byte, why packet.Properties) []byte {
		return packet.AppendSubAck(dst, c.version, kind, r.ID, r.codes, why)
	}
	if r.refusal == nil {
		c.out.add(appendAnswer(nil, nil))
		return
	}
	c.log(zerolog.WarnLevel).Str("reason", r.refusal.Reason).Msg("a topic filter was refused")
	if c.wantsProblems {
		c.out.add(c.fitted(nil, r.refusal, appendAnswer))
	} else {
		c.out.add(appendAnswer(nil, nil))
	}
}

func (c *connection) subscribe(r *request) error {
	outcomes, err := c.held.Subscribe(r.valid)
	if err != nil {
		return err
	}
	var replays []*mailbox.Subscription
	for i, outcome := range outcomes {
		s, index := outcome.Subscription, r.indexes[i]
		if refusal, refused := errors.AsType[*packet.Error](c.asRefusal(outcome.Err)); refused {
			r.refuse(index, refusal)
			continue
		}
		r.codes[index] = packet.Code(s.QoS)
		if handling := r.Filters[index].RetainHandling; s.Share == "" && (handling == packet.SendRetained || handling == packet.SendRetainedIfNew && outcome.New) {
			replays = append(replays, s)
		}
	}
	c.answerRequest(packet.TypeSubAck, r)
	c.out.setReplaying(true)
	defer c.out.setReplaying(false)
	defer c.out.EndFetch()
	for _, s := range replays {
		if err := c.held.SendRetained(c.burst.Batch, s, c.awaitOutbox); err != nil {
			return err
		}
	}
	return nil
}

// awaitOutbox paces retained messages to the client, so that none is dropped for want of room.
func (c *connection) awaitOutbox() {
	c.out.EndFetch() // of the page before, so that others do not wait while this client reads it
	c.in.silentSince.Store(sinceStart())
	c.out.FlushDeliveries()
	c.in.silentSince.Store(0)
	if granted := c.out.AwaitRoomToFetch(); granted != nil {
		_ = c.await(granted) // if the connection is ending, its outbox takes nothing more
	}
}

func (c *connection) unsubscribe(r *request) error {
	existed, err := c.held.Unsubscribe(r.valid)
	if err != nil {
		return err
	}
	for i, found := range existed {
		if !found {
			r.codes[r.indexes[i]] = packet.NoSubscriptionExisted
		}
	}
	c.answerRequest(packet.TypeUnsubAck, r)
	return nil
}
