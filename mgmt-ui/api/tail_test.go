package api

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// follow opens a tail, and returns a function that gives its next line that is not empty, or "" at its end.
func (r *rig) follow(user, target string) func() string {
	server := httptest.NewServer(r)
	r.t.Cleanup(server.Close)
	asked := ok(http.NewRequestWithContext(r.t.Context(), http.MethodGet, server.URL+"/api/exchanges/%2F/"+target, nil))
	asked.SetBasicAuth(user, "guest")
	response := ok(server.Client().Do(asked))
	equal(r.t, response.Header.Get("Content-Type"), "text/event-stream")
	lines := bufio.NewScanner(response.Body)
	return func() string {
		for lines.Scan() && lines.Text() == "" {
		}
		return lines.Text()
	}
}

func (r *rig) publishTo(exchange, key, payload string) reply {
	return r.do(200, "POST exchanges/%2F/"+exchange+"/publish", fmt.Sprintf(`{"routing_key":%q,"payload":%q,"properties":{}}`, key, payload))
}

func TestATailSeesWhatMatchesAndRoutesNothing(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT exchanges/%2F/x", `{"type":"topic"}`)
	r.do(201, "POST bindings/%2F/e/amq.fanout/e/x")
	next := r.follow("guest", "x/tail?routing_key=order.*")
	r.publishTo("x", "other", "no").exactly(`{"routed":false}`)
	r.publishTo("x", "order.paid", "two\n\ndata: lines").exactly(`{"routed":false}`)
	r.publishTo("amq.fanout", "order.sent", "by way of another")
	equal(t, next(), `data: {"exchange":"x","routing_key":"order.paid","redelivered":false,"properties":{},"payload":"two\n\ndata: lines","payload_encoding":"string","payload_bytes":16,"message_count":0}`)
	equal(t, strings.Contains(next(), "by way of another"), true)
	r.do(204, "DELETE exchanges/%2F/x")
	equal(t, next(), "")
	r.do(404, "GET exchanges/%2F/x/tail")
	r.do(401, "GET exchanges/%2F/amq.default/tail")
}

func TestATailNeedsTheRightToReadForAsLongAsItLasts(t *testing.T) {
	r := newRig(t)
	r.addUser("ann", "management")
	r.do(201, "PUT permissions/%2F/ann", `{"configure":"","write":"","read":"topic"}`)
	r.as("ann", "GET exchanges/%2F/amq.direct/tail").is(401).says("read access")
	all := r.follow("ann", "amq.topic/tail")
	r.do(201, "PUT topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"","read":"^ann\\."}`)
	equal(t, all(), "")
	r.as("ann", "GET exchanges/%2F/amq.topic/tail").is(401).says("topic '#'")
	own := r.follow("ann", "amq.topic/tail?routing_key=ann.%23")
	r.do(204, "DELETE permissions/%2F/ann")
	equal(t, own(), "")
}

func TestATapThatIsNotReadDropsAndCounts(t *testing.T) {
	const published = 10_000
	r := newRig(t)
	session := ok(r.broker.Connect("guest", "/"))
	tap, batch := ok(session.Tap("amq.fanout", "")), session.NewBatch()
	defer tap.Close()
	for range published {
		ok(batch.Publish(message.New("amq.fanout", "k", message.Properties{}, "m"), false))
	}
	batch.End()
	seen, dropped, _ := tap.Next(context.Background())
	equal(t, dropped > 0 && int64(len(seen))+dropped == published, true)
	equal(t, ok(r.broker.VHost("/")).Totals.TapsMissed, dropped)
}
