package shovel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

func declaration(name string, passive, durable, exclusive bool, arguments message.Table) []byte {
	return onChannel(wire.QueueDeclare).Short(0).ShortString(name).Bits(passive, durable, exclusive).Table(arguments).End()
}

func inspection(name string) []byte { return declaration(name, true, false, false, message.Table{}) }

// declared reads a queue.declare-ok.
func (l *link) declared() (name string, ready int64) {
	return l.arguments.ShortString(), int64(l.arguments.Long())
}

// ensureQueue is the function of that name for a remote side. It leaves a queue.declare-ok to be read.
func (l *link) ensureQueue(side *Side) error {
	err := l.call(inspection(side.Queue), wire.QueueDeclareOk)
	if closed, _ := errors.AsType[peerClose](err); closed.code != replyNotFound || side.predeclared {
		return err
	}
	l.write(onChannel(wire.ChannelCloseOk).End())
	if err := l.openChannel(); err != nil {
		return err
	}
	return l.call(declaration(side.Queue, false, true, false, side.queueArguments), wire.QueueDeclareOk)
}

type remoteSource struct {
	*link
	inbox          *inbox
	queue          string
	maxMessageSize int64
	builder        message.Builder
	// counts has the answer to isDrained's question.
	counts chan int64
}

func (r *runner) openRemoteSource(ctx context.Context, at address) (_ source, backlog int64, err error) {
	s, side := &remoteSource{inbox: r.inbox, maxMessageSize: r.MaxMessageSize, counts: make(chan int64, 1)}, &r.config.Source
	s.link, err = r.dial(ctx, at, func(l *link) (err error) {
		if side.Exchange == nil {
			err = l.ensureQueue(side)
		} else {
			err = l.call(declaration("", false, false, true, message.Table{}), wire.QueueDeclareOk)
		}
		s.queue, backlog = l.declared()
		if err == nil && side.Exchange != nil {
			binding := onChannel(wire.QueueBind).Short(0).ShortString(s.queue).ShortString(*side.Exchange).ShortString(side.bindingKey())
			err = l.call(binding.Bits().Table(message.Table{}).End(), wire.QueueBindOk)
		}
		if err == nil {
			err = l.call(onChannel(wire.BasicQos).Long(0).Short(uint16(r.config.prefetch)).Bits().End(), wire.BasicQosOk)
		}
		if err != nil {
			return err
		}
		subscription := onChannel(wire.BasicConsume).Short(0).ShortString(s.queue).ShortString(r.consumerTag())
		return l.call(subscription.Bits().Table(r.config.consumerArguments).End(), wire.BasicConsumeOk)
	})
	if err != nil {
		return nil, 0, err
	}
	context.AfterFunc(s.alive, func() { s.inbox.fail(context.Cause(s.alive)) })
	s.start(s.handle)
	return s, backlog, nil
}

func (s *remoteSource) handle(method wire.Method) error {
	switch method {
	case wire.BasicDeliver:
		return s.receive()
	case wire.QueueDeclareOk:
		_, ready := s.declared()
		select {
		case s.counts <- ready:
		default:
		}
	case wire.BasicCancel:
		return errQueueGone(s.queue)
	case wire.ChannelCloseOk:
		s.finishClose()
	}
	return nil
}

// receive reads a delivery, and then reads nothing more until the inbox has room for it.
func (s *remoteSource) receive() (err error) {
	d := &s.arguments
	d.ShortBytes() // the consumer's tag
	p := parcel{tag: d.LongLong()}
	d.Bits()
	s.builder.Start(d.ShortBytes(), d.ShortBytes())
	if err := d.Finish(); err != nil {
		return err
	}
	p.Message, err = s.readContent()
	for err == nil && !s.inbox.offer(p) {
		select {
		case <-s.inbox.freed:
		case <-s.inbox.life.Done():
			return nil // it goes back to its queue with the close
		}
	}
	return err
}

var errBadContent = errors.New("the frames of a message do not fit together")

func (s *remoteSource) readContent() (none message.Message, _ error) {
	frame, err := s.nextFrame()
	if err != nil {
		return none, err
	}
	header, err := wire.ParseContentHeader(frame.Payload)
	switch {
	case err != nil || frame.Type != wire.FrameHeader:
		return none, errBadContent
	case header.BodySize > uint64(s.maxMessageSize):
		return none, fmt.Errorf("%w: its %d bytes are more than --max-message-size", errUnfit, header.BodySize)
	}
	if err := s.builder.SetProperties(header.Properties); err != nil {
		return none, fmt.Errorf("%w: %w", errUnfit, err)
	}
	var fragments [][]byte
	var last []byte
	for missing := int(header.BodySize); missing > 0; missing -= len(last) {
		if last != nil {
			fragments = append(fragments, bytes.Clone(last))
		}
		frame, err := s.nextFrame()
		if err != nil {
			return none, err
		} else if frame.Type != wire.FrameBody || len(frame.Payload) > missing {
			return none, errBadContent
		}
		last = frame.Payload
	}
	return s.builder.Finish(fragments, last), nil
}

func (s *remoteSource) ack(parcels []parcel, isPrefix bool) {
	if isPrefix {
		parcels = parcels[len(parcels)-1:]
	}
	var frames []byte
	for _, p := range parcels {
		frames = wire.Begin(frames, theChannel, wire.BasicAck).LongLong(p.tag).Bits(isPrefix).End()
	}
	s.write(frames)
}

func (s *remoteSource) isDrained(ctx context.Context) bool {
	select {
	case <-s.counts: // the answer to an earlier question
	default:
	}
	s.write(inspection(s.queue))
	select {
	case ready := <-s.counts:
		return ready == 0
	case <-s.inbox.arrived: // the answer may be behind more deliveries than there is room for
	case <-s.alive.Done():
	case <-ctx.Done():
	}
	return false
}

func (s *remoteSource) close([]parcel) { s.link.close() }

type remoteTarget struct {
	*link
	// queue is empty if the target is an exchange, which may have no route for a message.
	queue string

	mu sync.Mutex
	// The batch under way begins with the number first. Its messages are taken, or refused, or open.
	first          uint64
	taken, isKnown []bool
	open           int
	// lowestOpen is an index below which all are known.
	lowestOpen int
	settled    chan struct{}
}

func (r *runner) openRemoteTarget(ctx context.Context, at address) (_ target, err error) {
	t := &remoteTarget{queue: r.config.Target.Queue, first: 1, settled: make(chan struct{}, 1)}
	t.link, err = r.dial(ctx, at, func(l *link) error {
		l.onBlocked = r.blocked.Store
		if t.queue != "" {
			if err := l.ensureQueue(&r.config.Target); err != nil {
				return err
			}
		}
		return l.call(onChannel(wire.ConfirmSelect).Bits().End(), wire.ConfirmSelectOk)
	})
	if err != nil {
		return nil, err
	}
	t.start(t.handle)
	return t, nil
}

func (t *remoteTarget) handle(method wire.Method) error {
	switch method {
	case wire.BasicAck, wire.BasicNack:
		var multiple bool
		number := t.arguments.LongLong()
		t.arguments.Bits(&multiple)
		t.confirm(number, multiple, method == wire.BasicAck)
	case wire.BasicReturn: // It comes before the message's ack, which must not count.
		return errQueueGone(t.queue)
	case wire.ChannelCloseOk:
		t.finishClose()
	}
	return nil
}

func (t *remoteTarget) confirm(number uint64, multiple, taken bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if number < t.first || number-t.first >= uint64(len(t.taken)) {
		return
	}
	last := int(number - t.first)
	from := last
	if multiple {
		from, t.lowestOpen = t.lowestOpen, max(t.lowestOpen, last+1)
	}
	for i := from; i <= last; i++ {
		if !t.isKnown[i] {
			t.taken[i], t.isKnown[i], t.open = taken, true, t.open-1
			if t.open == 0 {
				signal(t.settled)
			}
		}
	}
}

func (t *remoteTarget) send(ctx context.Context, messages []message.Message) (taken []bool, err error) {
	if len(messages) == 0 {
		return nil, nil
	}
	defer context.AfterFunc(ctx, func() { t.fail(errors.New("the shovel was stopped before the last confirms came")) })()
	t.mu.Lock()
	t.taken, t.isKnown, t.open, t.lowestOpen = make([]bool, len(messages)), make([]bool, len(messages)), len(messages), 0
	t.mu.Unlock()
	var frames []byte
	for i, m := range messages {
		frames = wire.Begin(frames, theChannel, wire.BasicPublish).Short(0).Raw(m.Address()).Bits(t.queue != "").End()
		frames = wire.AppendContentHeader(frames, theChannel, m.Properties().Encoded(), len(m.Body()))
		frames = wire.AppendBody(frames, theChannel, m.Body(), t.frameMax)
		if len(frames) >= socketBuffer || i == len(messages)-1 {
			t.write(frames)
			frames = frames[:0]
		}
	}
	select {
	case <-t.settled:
	case <-t.alive.Done():
		err = context.Cause(t.alive)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	taken, t.taken, t.first = t.taken, nil, t.first+uint64(len(messages))
	return taken, err
}

func (t *remoteTarget) life() context.Context { return t.alive }
