package dlx

import "github.com/cairnmq/cairnmq/internal/base/message"

// The history is an array of tables, one for each queue and reason, in the order
// of their latest deaths, newest first. Cycles depends on that order.
const (
	historyHeader = "x-death"

	countField    = "count"
	reasonField   = "reason"
	queueField    = "queue"
	exchangeField = "exchange"
	keysField     = "routing-keys"
)

// history returns the deaths that the broker has recorded. An x-death header
// from a publisher is not believed: clients republish what they received, and
// such a retry is no cycle.
func history(m message.Message) message.Value {
	if !m.DeadLettered() {
		return message.Value{}
	}
	return m.Headers().Get(historyHeader)
}

// extendHistory returns the message's history with one more death at its front.
// A repeat only raises the count of the entry that it moves there.
func extendHistory(m message.Message, queue, reason message.Value, seconds int64) message.Value {
	deaths := make([]message.Value, 1, 8)
	for item := range history(m).Items() {
		death, _ := item.Table()
		if death.Get(queueField) != queue || death.Get(reasonField) != reason {
			deaths = append(deaths, item)
			continue
		}
		count, _ := death.Get(countField).Int()
		deaths[0] = message.Nested(death.With(message.Field{Name: countField, Value: message.Int(count + 1)}))
	}
	if !deaths[0].Present() {
		deaths[0] = message.Nested(newDeath(m, queue, reason, seconds))
	}
	return message.Array(deaths...)
}

var once = message.Int(1)

func newDeath(m message.Message, queue, reason message.Value, seconds int64) message.Table {
	var expiration message.Value
	if properties := m.Properties(); properties.Has(message.Expiration) {
		expiration = message.String(properties.Get(message.Expiration))
	}
	// With sizes its buffer once, where NewTable would grow it five times.
	return message.Table{}.With(
		message.Field{Name: countField, Value: once},
		message.Field{Name: reasonField, Value: reason},
		message.Field{Name: queueField, Value: queue},
		message.Field{Name: "time", Value: message.Timestamp(seconds)},
		message.Field{Name: exchangeField, Value: message.String(m.Exchange())},
		message.Field{Name: keysField, Value: routingKeys(m)},
		message.Field{Name: "original-expiration", Value: expiration},
	)
}

// routingKeys returns the message's key and the strings in its CC header.
func routingKeys(m message.Message) message.Value {
	keys := append(make([]message.Value, 0, 4), message.String(m.Key()))
	for key := range m.Headers().Get("CC").Items() {
		if key.Tag() == message.TagString && !m.KeyAlone() {
			keys = append(keys, key)
		}
	}
	return message.Array(keys...)
}

// Death is one entry of a history.
type Death struct {
	Queue  string
	Reason Reason
	// Exchange and Key are the address that the message had in that queue.
	Exchange, Key string
}

// LastDeath reports false for a message that the broker has not dead-lettered,
// whatever its headers claim.
func LastDeath(m message.Message) (last Death, found bool) { return firstOf(history(m)) }

// ClaimedDeath is LastDeath for any message with a well-formed x-death header, such as a letter that came from
// RabbitMQ. Unless the message is DeadLettered anybody may have written that, and it must give nobody a right.
func ClaimedDeath(m message.Message) (last Death, found bool) {
	const longestName = 255
	last, found = firstOf(m.Headers().Get(historyHeader))
	if !found || last.Queue == "" || max(len(last.Queue), len(last.Exchange), len(last.Key)) > longestName {
		return Death{}, false
	}
	return last, true
}

func firstOf(deaths message.Value) (last Death, found bool) {
	for item := range deaths.Items() {
		death, _ := item.Table()
		reason, _ := death.Get(reasonField).Text()
		last.Reason = Reason(reason)
		last.Queue, _ = death.Get(queueField).Text()
		last.Exchange, _ = death.Get(exchangeField).Text()
		for key := range death.Get(keysField).Items() {
			last.Key, _ = key.Text()
			break
		}
		return last, true
	}
	return Death{}, false
}

// Revive returns a letter with the address that it had before a death. It keeps its history, which is believed no more than before.
func Revive(letter message.Message, death Death) message.Message {
	if !letter.DeadLettered() {
		return letter.WithAddress(death.Exchange, death.Key).WithoutCopies()
	}
	return Readdress(letter, Target{Exchange: death.Exchange, Key: death.Key, HasKey: true})
}
