package client

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// noteReturn finds the message that has come back. AMQP does not give its number, but
// returns come in order and carry the message. Should a broker have changed the
// headers, it is taken for the first that is the same in all else.
func (r *round) noteReturn(returned *amqp.Return) {
	headers, body := splitBody(returned.Headers, returned.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	match := -1
	for i := max(r.answered, r.returnsFrom); i < len(r.sent); i++ {
		item := r.sent[i].batchItem
		if item.exchange != returned.Exchange || item.key != returned.RoutingKey || !bytes.Equal(item.publishing.Body, body) ||
			item.publishing.MessageId != returned.MessageId || item.publishing.CorrelationId != returned.CorrelationId {
			continue
		}
		if sameHeaders(item.publishing.Headers, headers) {
			match = i
			break
		} else if match < 0 {
			match = i
		}
	}
	if match >= 0 {
		r.sent[match].returned, r.returnsFrom = true, match+1
	}
}

func sameHeaders(sent amqp.Table, returned map[string]any) bool {
	if _, kept := returned["BCC"]; !kept && sent["BCC"] != nil {
		sent = maps.Clone(sent)
		delete(sent, "BCC")
	}
	return maps.EqualFunc(sent, returned, sameValue)
}

// sameValue compares what tableEncoder has made with what fieldReader has read.
func sameValue(sent, read any) bool {
	switch sent := sent.(type) {
	case int8:
		return read == int64(sent)
	case uint8:
		return read == int64(sent)
	case int16:
		return read == int64(sent)
	case int32:
		return read == int64(sent)
	case float32:
		return sameValue(float64(sent), read)
	case float64:
		read, ok := read.(float64)
		return ok && (read == sent || math.IsNaN(read) && math.IsNaN(sent))
	case time.Time:
		read, ok := read.(time.Time)
		return ok && read.Unix() == sent.Unix()
	case []byte:
		read, ok := read.([]byte)
		return ok && bytes.Equal(sent, read)
	case []any:
		read, ok := read.([]any)
		return ok && slices.EqualFunc(sent, read, sameValue)
	case amqp.Table:
		read, ok := read.(map[string]any)
		return ok && maps.EqualFunc(sent, read, sameValue)
	default:
		return read == sent
	}
}
