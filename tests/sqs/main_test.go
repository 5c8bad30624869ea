// Package sqs tests SQS's API with plain signed requests. The SDKs are put to work in the folder clients.
package sqs

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

type (
	object = map[string]any
	texts  = map[string]string
)

type attribute struct {
	DataType    string
	StringValue string `json:",omitempty"`
	BinaryValue []byte `json:",omitempty"`
}

type attributes = map[string]attribute

func text(value string) attribute { return attribute{DataType: "String", StringValue: value} }

type message struct {
	MessageID, ReceiptHandle, Body, MD5OfBody, MD5OfMessageAttributes string
	Attributes                                                        texts
	MessageAttributes                                                 attributes
}

// service is a client of a broker that runs inside the test, with a clock that the test moves.
type service struct {
	*harness.SQS
	broker *cairnmqtest.Broker
}

func start(t *testing.T) service {
	t.Parallel()
	b := cairnmqtest.Start(t)
	return service{harness.NewSQS(t, b.HTTPURL(), "guest", "guest"), b}
}

func (s service) amqp() *harness.Client { return (&harness.Broker{URL: s.broker.URL()}).Connect(s.T) }

func (s service) wantRefused(code, mention, action string, request any) harness.SQSError {
	s.T.Helper()
	err := s.Call(action, request, nil)
	refused, _ := errors.AsType[*harness.SQSError](err)
	if refused == nil || strings.TrimPrefix(refused.Code, "AWS.SimpleQueueService.") != code || !strings.Contains(refused.Message, mention) {
		s.T.Fatalf("%s %.200s: got %v, want %s with %q", action, fmt.Sprint(request), err, code, mention)
	}
	return *refused
}

type queue struct {
	service
	url, arn string
}

func (s service) queue(name string) queue {
	return queue{s, s.URL + "/000000000000/" + name, "arn:aws:sqs:us-east-1:000000000000:" + name}
}

func (s service) create(name string, attributes texts) queue {
	s.T.Helper()
	q := s.queue(name)
	harness.Equal(s.T, "reply", s.Must("CreateQueue", object{"QueueName": name, "Attributes": attributes}), object{"QueueUrl": q.url})
	return q
}

// with returns a request on the queue. Of members with one name, the last counts.
func (q queue) with(members ...object) object {
	request := object{"QueueUrl": q.url}
	for _, some := range members {
		maps.Copy(request, some)
	}
	return request
}

func (q queue) do(action string, members ...object) object {
	q.T.Helper()
	return q.Must(action, q.with(members...))
}

func (q queue) send(body string, more ...object) object {
	q.T.Helper()
	return q.do("SendMessage", append(more, object{"MessageBody": body})...)
}

// receive takes all that it can, with all attributes, unless more says otherwise.
func (q queue) receive(more ...object) []message {
	q.T.Helper()
	all := object{"MaxNumberOfMessages": 10, "MessageSystemAttributeNames": []string{"All"}, "MessageAttributeNames": []string{"All"}}
	var reply struct{ Messages []message }
	harness.Must(q.T, q.Call("ReceiveMessage", q.with(append([]object{all}, more...)...), &reply))
	return reply.Messages
}

// want receives, and checks the bodies, which are given with spaces between them.
func (q queue) want(bodies string, more ...object) []message {
	q.T.Helper()
	messages := q.receive(more...)
	got := make([]string, len(messages))
	for i, m := range messages {
		got[i] = m.Body
	}
	harness.Equal(q.T, "bodies", strings.Join(got, " "), bodies)
	return messages
}

func (q queue) attributes(names ...string) texts {
	q.T.Helper()
	var reply struct{ Attributes texts }
	harness.Must(q.T, q.Call("GetQueueAttributes", q.with(object{"AttributeNames": names}), &reply))
	return reply.Attributes
}

func (q queue) wantCounts(visible, notVisible, delayed int) {
	q.T.Helper()
	const name = "ApproximateNumberOfMessages"
	harness.Equal(q.T, "counts", q.attributes(name, name+"NotVisible", name+"Delayed"),
		texts{name: fmt.Sprint(visible), name + "NotVisible": fmt.Sprint(notVisible), name + "Delayed": fmt.Sprint(delayed)})
}

// batch returns each entry's result by its id: "ok", or the code of its error.
func (q queue) batch(action string, entries ...object) texts {
	q.T.Helper()
	var reply struct{ Successful, Failed []struct{ ID, Code string } }
	harness.Must(q.T, q.Call(action, q.with(object{"Entries": entries}), &reply))
	results := texts{}
	for _, entry := range reply.Successful {
		results[entry.ID] = "ok"
	}
	for _, entry := range reply.Failed {
		results[entry.ID] = entry.Code
	}
	return results
}

func handleOf(m message) object { return object{"ReceiptHandle": m.ReceiptHandle} }

func redriveTo(target queue, receives int) texts {
	return texts{"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn": %q, "maxReceiveCount": %d}`, target.arn, receives)}
}
