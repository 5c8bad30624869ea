package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestAQueueShowsItsOldestMessagesAgeAndAStreamDoesNot(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	c.Must(c.DeclareQueue("jobs", harness.Traits{}))
	c.Must(c.DeclareQueue("events", harness.Traits{Args: amqp.Table{"x-queue-type": "stream"}}))
	began := time.Now().Truncate(time.Millisecond)
	for _, name := range []string{"events", "jobs"} {
		c.MustPublish("", name, amqp.Publishing{Timestamp: time.Unix(1234, 0)})
	}
	c.MustPublish("", "jobs", harness.Headed("later", amqp.Table{"x-deliver-in": 3_600_000}))
	type queueAge struct {
		Scheduled int64   `json:"messages_scheduled"`
		Age       float64 `json:"oldest_message_age_seconds"`
		Timestamp int64   `json:"head_message_timestamp"`
	}
	ask := func(name string) (answer queueAge) {
		_, body := b.Request(t, http.MethodGet, "/api/queues/%2F/"+name, "guest", "guest")
		c.Must(json.Unmarshal([]byte(body), &answer))
		return answer
	}
	harness.Eventually(t, func() error {
		if age := ask("jobs").Age; age < 0.01 {
			return fmt.Errorf("the message is %v seconds old", age)
		}
		return nil
	})
	jobs := ask("jobs")
	harness.Equal(t, "the head's timestamp", jobs.Timestamp, 1234)
	harness.Equal(t, "the scheduled messages", jobs.Scheduled, 1)
	harness.Equal(t, "the stream", ask("events"), queueAge{})

	sample := regexp.MustCompile(`cairnmq_queue_oldest_message_age_seconds\{queue="jobs",vhost="/"\} (.*)`).FindStringSubmatch(b.Scrape(t))
	if sample == nil {
		t.Fatal("the queue has no metric of its age")
	}
	if later, _ := strconv.ParseFloat(sample[1], 64); later < jobs.Age || later > time.Since(began).Seconds() {
		t.Errorf("the age is %v and then %v, after %v", jobs.Age, later, time.Since(began))
	}
}
