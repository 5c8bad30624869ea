package api

import (
	"cmp"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

// millisecondTime is RFC 3339.
const millisecondTime = "2006-01-02T15:04:05.000Z07:00"

type queueView struct {
	Name              string       `json:"name"`
	VHost             string       `json:"vhost"`
	Type              string       `json:"type"`
	State             string       `json:"state"`
	Node              string       `json:"node"`
	Durable           bool         `json:"durable"`
	AutoDelete        bool         `json:"auto_delete"`
	Exclusive         bool         `json:"exclusive"`
	Owner             *named       `json:"owner_pid_details,omitempty"`
	Arguments         table        `json:"arguments"`
	Policy            *string      `json:"policy"`
	OperatorPolicy    *string      `json:"operator_policy"`
	Definition        table        `json:"effective_policy_definition"`
	DeliveryLimit     *int64       `json:"delivery_limit,omitempty"`
	IdleSince         string       `json:"idle_since,omitempty"`
	Paused            bool         `json:"paused"`
	Consumers         int          `json:"consumers"`
	Workers           int          `json:"long_poll_workers" jsonschema:"calls that wait, or still hold a lease"`
	StalledFor        int64        `json:"consumers_stalled_ms" jsonschema:"how long the queue has waited for its consumers without their settling anything"`
	DeadLetterProblem string       `json:"dead_letter_problem,omitempty" jsonschema:"why the queue's dead letters would reach no queue"`
	Groups            *groupTotals `json:"group_totals,omitempty"`
	SQS               *sqsView     `json:"sqs,omitempty" jsonschema:"present once SQS has created the queue, or an attribute or a tag has been set"`
	// These two are one number by two names. A stream has neither.
	Utilisation *float64 `json:"consumer_utilisation,omitempty"`
	Capacity    *float64 `json:"consumer_capacity,omitempty"`
	jobsView
	lengths
	DeadLetters  int64      `json:"messages_dead_lettered" jsonschema:"the ready messages that the broker has dead-lettered"`
	Counting     bool       `json:"counting_dead_letters,omitempty" jsonschema:"set while a backlog that was stored without a count is being read"`
	Held         int64      `json:"messages_held"`
	Stranded     int64      `json:"messages_stranded"`
	Scheduled    int64      `json:"messages_scheduled" jsonschema:"messages that wait at the default exchange until they are due for this queue"`
	OldestAge    float64    `json:"oldest_message_age_seconds" jsonschema:"since the oldest message entered the queue, whatever its state; 0 if there is none, and for a stream"`
	HeadSentAt   *int64     `json:"head_message_timestamp" jsonschema:"the timestamp property that the publisher gave the first message"`
	Bytes        int64      `json:"message_bytes"`
	ReadyBytes   int64      `json:"message_bytes_ready"`
	UnackedBytes int64      `json:"message_bytes_unacknowledged"`
	Stats        queueStats `json:"message_stats"`
}

type named struct {
	Name string `json:"name" required:"true"`
}

func (c *call) viewQueue(q *broker.QueueInfo, wanted charts) queueView {
	observed := observeQueue(q)
	trend := c.sampler.trend(wanted, observed)
	view := queueView{
		Name: q.Name, VHost: q.VHost, Type: q.Type(), State: "running", Node: c.options.Node,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Exclusive, Arguments: table{q.WithType(queue.TypeClassic).Arguments},
		Policy: orNull(q.Policy), OperatorPolicy: orNull(q.OperatorPolicy), Definition: table{q.Definition},
		Paused: q.Paused, Consumers: q.Consumers, lengths: trend.lengths(), Held: q.Held, Stranded: q.Stranded,
		Bytes: q.ReadyBytes + q.UnackedBytes, ReadyBytes: q.ReadyBytes, UnackedBytes: q.UnackedBytes, Stats: trend.queueStats(),
		DeadLetters: q.DeadLetters, Counting: q.CountingDeadLetters, Workers: q.LongPollWorkers, StalledFor: q.StalledFor.Milliseconds(),
		SQS: viewSQS(q.Attributes), jobsView: viewJobs(q), Scheduled: q.Scheduled, OldestAge: float64(q.OldestAge.Milliseconds()) / 1000,
	}
	if q.HeadTimestamp != 0 {
		view.HeadSentAt = new(q.HeadTimestamp)
	}
	if q.HasDeadLetterTarget {
		view.DeadLetterProblem = c.broker.DeadLetterProblem(q.VHost, q.DeadLetterTo)
	}
	if view.Type == queue.TypeStream {
		view.Groups = c.groupTotals(q)
	} else {
		view.Utilisation = new(math.Round(q.Utilisation*1000) / 1000)
		view.Capacity = view.Utilisation
	}
	if q.Owner != "" {
		view.Owner = &named{q.Owner}
	}
	if q.DeliveryLimit >= 0 || view.Type == queue.TypeQuorum {
		view.DeliveryLimit = new(q.DeliveryLimit)
	}
	if since := c.sampler.idleSince(observed); !since.IsZero() {
		view.IdleSince = since.UTC().Format(millisecondTime)
	}
	return view
}

// queuesPerSlice is how many queues the broker reads at a time for EachQueue.
const queuesPerSlice = 128

// queuesOf makes a source of some vhosts' queues, which copies only a few at a time.
func (c *call) queuesOf(vhosts []string) (source[broker.QueueInfo], error) {
	// EachQueue holds a pointer for each queue of the vhost that it is at.
	most := 0
	for _, name := range vhosts {
		v, _ := c.broker.VHost(name) // a vhost that has just gone has none
		most = max(most, v.Queues)
	}
	err := c.reserve(int64(most)*sizeOfOne[uintptr]() + int64(min(most, queuesPerSlice))*sizeOfOne[broker.QueueInfo]())
	return source[broker.QueueInfo]{eachQueue(c.broker, vhosts), func(q *broker.QueueInfo) label { return label{q.VHost, q.Name} }}, err
}

// eachQueue yields each queue at the same address, and passes over a vhost that has just been deleted.
func eachQueue(b *broker.Broker, vhosts []string) iter.Seq[*broker.QueueInfo] {
	return func(yield func(*broker.QueueInfo) bool) {
		current := new(broker.QueueInfo)
		for _, vhost := range vhosts {
			queues, err := b.EachQueue(vhost)
			if err != nil {
				continue
			}
			for *current = range queues {
				if !yield(current) {
					return
				}
			}
		}
	}
}

func listQueues(c *call) (listing[queueView], error) {
	queues, err := c.queuesOf(c.vhosts(member))
	if err != nil {
		return listing[queueView]{}, err
	}
	return listCharted(c, queues, c.viewQueue)
}

// listDetailedQueues is listQueues, which always has the details. A vhost named "detailed" keeps its route.
func listDetailedQueues(c *call) (listing[queueView], error) {
	if _, exists := c.broker.VHostSettings("detailed"); exists {
		c.vhost = "detailed"
		if err := c.admit(member); err != nil {
			return listing[queueView]{}, err
		}
	}
	return listQueues(c)
}

type queueDetail struct {
	queueView
	ConsumerDetails []consumerView `json:"consumer_details"`
	TopKeys         []keyView      `json:"top_keys,omitzero" jsonschema:"the keys with the most messages waiting, for a user who may read a queue that has keys"`
	settingsView
}

func (queueDetail) isLarge() {}

func getQueue(c *call) (queueDetail, error) {
	wanted, chartsErr := c.charts()
	return snapshot(c, func() (queueDetail, error) {
		q, consumers, err := c.broker.Queue(c.vhost, c.path("queue"))
		if err := cmp.Or(err, chartsErr); err != nil {
			return queueDetail{}, err
		}
		return queueDetail{c.viewQueue(&q, wanted).withAttributes(q.Attributes), convert(consumers, c.viewConsumer), c.topKeys(&q), c.viewSettings(q)}, nil
	}, func(detail queueDetail) int64 { return sizeOf(detail.ConsumerDetails) })
}

type queueSettings struct {
	Durable    flag  `json:"durable"`
	AutoDelete flag  `json:"auto_delete"`
	Arguments  table `json:"arguments"`
}

func (s queueSettings) spec(name string) queue.Spec {
	return queue.Spec{Name: name, Durable: bool(s.Durable), AutoDelete: bool(s.AutoDelete), Arguments: s.Arguments.Table}
}

func (c *call) findQueue() error {
	_, _, err := c.broker.Queue(c.vhost, c.path("queue"))
	return err
}

// checkDeclarable refuses a name with a line end. The broker would strip that, and the path would then not lead to the new object.
func checkDeclarable(name string) error {
	if strings.ContainsAny(name, "\r\n") {
		return invalid("the name %.40q has a line end", name)
	}
	return nil
}

func putQueue(c *call, settings queueSettings) (stored, error) {
	if err := checkDeclarable(c.path("queue")); err != nil {
		return false, err
	}
	isNew := c.findQueue() != nil
	_, err := c.act(func(s *broker.Session) error {
		_, err := s.Topology.DeclareQueue(settings.spec(c.path("queue")))
		return err
	})
	if err == nil {
		c.remarkOnRetries()
	}
	return stored(isNew), err
}

func deleteQueue(c *call) (done, error) {
	if err := c.findQueue(); err != nil {
		return done{}, err
	}
	return c.act(func(s *broker.Session) error {
		_, err := s.Topology.DeleteQueue(c.path("queue"), c.isSet("if-unused"), c.isSet("if-empty"))
		return err
	})
}

// purgedHeader has the count, since RabbitMQ's clients expect 204, which has no body.
const purgedHeader = "Cairnmq-Purged"

func purgeQueue(c *call) (done, error) {
	return c.act(func(s *broker.Session) error {
		purged, err := s.Backlog.Purge(c.path("queue"))
		if err == nil {
			c.writer.Header().Set(purgedHeader, strconv.FormatInt(purged.Ready+purged.Delayed+purged.Stranded, 10))
		}
		return err
	})
}

func setPaused(paused bool) func(*call) (done, error) {
	return func(c *call) (done, error) {
		return c.act(func(s *broker.Session) error { return s.Topology.PauseQueue(c.path("queue"), paused) })
	}
}
