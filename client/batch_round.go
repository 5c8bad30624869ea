package client

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// round is as much of a batch as goes over one channel. That is all of it, unless the
// connection is lost or the broker closes the channel to refuse a message.
type round struct {
	*batch
	conn *connection
	pub  *publisher

	// The batch's lock guards these.
	sent []sentItem
	// answered counts the first of sent that have their answers. No later return is of one before returnsFrom.
	answered, returnsFrom int
}

type sentItem struct {
	*batchItem
	confirm  *amqp.DeferredConfirmation // nil until it is written
	returned bool
}

// run returns errDisconnected if what is left has to wait for the next connection.
func (r *round) run(ctx context.Context) error {
	written, heard := make(chan int, 1), make(chan struct{})
	go func() {
		defer close(heard)
		r.listen(written)
	}()
	count, err := r.write(ctx)
	written <- count
	<-heard

	r.mu.Lock()
	defer r.mu.Unlock()
	r.round = nil
	if unanswered := r.endAnswered(); len(unanswered) > 0 && !r.closed {
		return r.endUnanswered(unanswered)
	}
	return err
}

func (r *round) write(ctx context.Context) (count int, err error) {
	r.conn.cork.hold()
	defer r.flush()
	for i := range r.items {
		item := &r.items[i]
		if err := r.awaitUnblocked(ctx); err != nil {
			return count, err
		}
		if !r.begin(item) {
			continue
		}
		confirm, err := r.pub.channel.PublishWithDeferredConfirm(item.exchange, item.key, item.mandatory, false, item.publishing)
		neverSent := errors.Is(err, amqp.ErrClosed) // the last frame was not written
		r.mu.Lock()
		r.sent[count].confirm = confirm
		if neverSent {
			r.sent = r.sent[:count]
		}
		r.mu.Unlock()
		if neverSent {
			return count, errDisconnected
		}
		count++
		if err != nil {
			r.conn.hangUp()
			return count, errDisconnected
		}
	}
	return count, nil
}

func (r *round) flush() {
	if r.conn.cork.release() != nil {
		r.conn.hangUp()
	}
}

// awaitUnblocked holds back a message while the broker does not read. It so has a known outcome, and can go on the next connection.
func (r *round) awaitUnblocked(ctx context.Context) error {
	if r.conn.blocks.current.Load() == nil {
		return nil
	}
	r.flush()
	defer r.conn.cork.hold()
	return r.conn.blocks.wait(ctx)
}

// begin reports whether a message is to be written now, and if so lists it as sent.
func (r *round) begin(item *batchItem) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || item.ended {
		return false
	}
	if err := item.suits(r.conn); err != nil {
		item.end(err)
		return false
	}
	r.round, r.sent = r, append(r.sent, sentItem{batchItem: item})
	return true
}

// listen notes returns and answers, until all that was written has its answer or the channel has ended.
func (r *round) listen(written <-chan int) {
	returns, open := r.pub.returns, true
	for count, answered := -1, 0; open && answered != count; {
		select {
		case count = <-written:
		case returned, more := <-returns:
			if !more {
				returns = nil
				continue
			}
			r.noteReturn(&returned)
		case _, open = <-r.pub.answers:
			for len(returns) > 0 { // a return comes before its answer
				r.noteReturn(new(<-returns))
			}
			if open {
				answered++
				r.mu.Lock()
				r.answered = answered
				r.mu.Unlock()
			}
		}
	}
}

// endAnswered gives their outcomes to the messages that have been answered, and returns the others.
func (r *round) endAnswered() (unanswered []sentItem) {
	for i, item := range r.sent {
		switch {
		case item.returned:
			item.end(ErrUnroutable)
		case item.confirm != nil && item.confirm.Acked():
			item.end(nil)
		case item.confirm != nil && i < r.answered:
			item.end(ErrRefused)
		default:
			unanswered = append(unanswered, item)
		}
	}
	return unanswered
}

// endUnanswered is for a channel that has ended. The messages that it leaves without an outcome are sent again.
func (r *round) endUnanswered(unanswered []sentItem) error {
	byMessage, cause := r.pub.whyClosed(r.conn)
	// CairnMQ answers all that came before the message that it refuses, and drops all that comes after.
	if byMessage && (r.conn.isCairnMQ() || len(unanswered) == 1) {
		unanswered[0].end(cause)
		return nil
	}
	for _, item := range unanswered {
		item.inDoubt = true
		if byMessage {
			item.end(fmt.Errorf("a message of its batch was refused: %s", cause.Error()))
		} else if !item.mayResend {
			item.end(cause)
		}
	}
	if byMessage {
		return nil
	}
	return errDisconnected
}
