package sqs

import (
	"crypto/md5"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMessageComesBackAsItWasSent(t *testing.T) {
	q := start(t).create("q", nil)
	body := strings.Repeat("<é>\t\r\n\"\\ 😀\u2028", 500)
	given := attributes{"General": text("Kenobi"), "Hello": text("There"), "Help.Me": text("Me")}
	before := q.broker.Now().UnixMilli()
	sent := q.send(body, object{"MessageAttributes": given, "MessageSystemAttributes": attributes{"AWSTraceHeader": text("Root=1")}})
	harness.Equal(t, "digest of the body", sent["MD5OfMessageBody"], any(fmt.Sprintf("%x", md5.Sum([]byte(body)))))
	harness.Equal(t, "digest of the attributes", sent["MD5OfMessageAttributes"], "4c360f3fdafd970e05fae2f149d997f5")

	q.broker.Advance(time.Hour)
	m := q.want(body)[0]
	harness.Equal(t, "id and digests", []any{m.MessageID, m.MD5OfBody, m.MD5OfMessageAttributes},
		[]any{sent["MessageId"], sent["MD5OfMessageBody"], sent["MD5OfMessageAttributes"]})
	harness.Equal(t, "attributes", m.MessageAttributes, given)
	for name, hours := range map[string]int64{"SentTimestamp": 0, "ApproximateFirstReceiveTimestamp": 1} {
		millis, err := strconv.ParseInt(m.Attributes[name], 10, 64)
		if err != nil || millis < before || (millis-before)/harness.HourMillis != hours {
			t.Errorf("%s is %q, and the send was at %d", name, m.Attributes[name], before)
		}
		delete(m.Attributes, name)
	}
	harness.Equal(t, "system attributes", m.Attributes, texts{"SenderId": "guest", "ApproximateReceiveCount": "1", "AWSTraceHeader": "Root=1"})
	q.wantCounts(0, 1, 0)
	harness.Equal(t, "reply", q.do("DeleteMessage", handleOf(m)), object{})
	q.wantCounts(0, 0, 0)
	harness.Equal(t, "reply", q.do("ReceiveMessage"), object{})
}

func TestReceiveReturnsOnlyTheAttributesThatItNames(t *testing.T) {
	q := start(t).create("q", texts{"VisibilityTimeout": "0"})
	q.send("a", object{"MessageAttributes": attributes{"MyAttribute": text("foobar"), "Hello": text("1"), "Help.Me": text("2")}})
	for name, count := range map[string]int{"All": 3, "ALL": 3, "*": 3, ".*": 3, "Hel.*": 2, "Hello": 1, "Hel": 0, "AWS.no good": 0} {
		harness.Equal(t, name, len(q.want("a", object{"MessageAttributeNames": []string{name}})[0].MessageAttributes), count)
	}
	m := q.want("a", object{"MessageAttributeNames": []string{"MyAttribute"}, "MessageSystemAttributeNames": nil, "AttributeNames": []string{"SenderId"}})[0]
	harness.Equal(t, "digest", m.MD5OfMessageAttributes, "adb59cd4678ea5a855436b949cd07ab6")
	harness.Equal(t, "system attributes", m.Attributes, texts{"SenderId": "guest"})
	harness.Equal(t, "members", len(q.do("ReceiveMessage")["Messages"].([]any)[0].(object)), 4)
}

func TestTimeoutsAndHandles(t *testing.T) {
	q := start(t).create("q", texts{"VisibilityTimeout": "100"})
	q.send("a")
	first := q.want("a")[0]
	q.broker.Advance(60 * time.Second)
	q.do("ChangeMessageVisibility", handleOf(first), object{"VisibilityTimeout": 1000})
	q.broker.Advance(900 * time.Second)
	q.want("")
	q.wantRefused("InvalidParameterValue", "beyond the limit", "ChangeMessageVisibility", q.with(handleOf(first), object{"VisibilityTimeout": 43200}))
	q.do("ChangeMessageVisibility", handleOf(first), object{"VisibilityTimeout": 0})
	second := q.want("a", object{"VisibilityTimeout": 5})[0]
	harness.Equal(t, "count and id", []string{second.Attributes["ApproximateReceiveCount"], second.MessageID}, []string{"2", first.MessageID})

	q.broker.Advance(5 * time.Second)
	q.wantCounts(1, 0, 0)
	q.do("DeleteMessage", handleOf(second))
	q.wantCounts(0, 0, 0)
	q.do("DeleteMessage", handleOf(second))
	q.wantRefused("InvalidParameterValue", "does not exist", "ChangeMessageVisibility", q.with(handleOf(second), object{"VisibilityTimeout": 5}))
}

func TestDelayedMessagesBelongToTheirQueue(t *testing.T) {
	q := start(t).create("q", texts{"DelaySeconds": "60"})
	q.send("minute")
	q.send("now", object{"DelaySeconds": 0})
	q.send("decade", object{"DelaySeconds": 315_360_000})
	q.wantCounts(1, 0, 2)
	q.broker.Advance(time.Minute)
	q.want("now minute")
	q.do("PurgeQueue")
	q.wantCounts(0, 0, 0)
}

func TestParkedReceiveIsWokenByASend(t *testing.T) {
	q := start(t).create("q", texts{"ReceiveMessageWaitTimeSeconds": "20"})
	var reply struct{ Messages []message }
	done := make(chan error)
	go func() { done <- q.Call("ReceiveMessage", q.with(), &reply) }()
	q.amqp().WantConsumerCount("q", 1)
	q.send("a")
	harness.Must(t, harness.Receive(t, done))
	harness.Equal(t, "messages", len(reply.Messages), 1)
}

func TestEntriesOfABatchFailAlone(t *testing.T) {
	q := start(t).create("q", texts{"MaximumMessageSize": "1024"})
	harness.Equal(t, "sends", q.batch("SendMessageBatch",
		object{"Id": "large", "MessageBody": strings.Repeat("a", 1025)}, object{"Id": "a", "MessageBody": "a"},
		object{"Id": "binary", "MessageBody": "\x00"}, object{"Id": "b", "MessageBody": "b"},
	), texts{"large": "InvalidParameterValue", "a": "ok", "binary": "InvalidMessageContents", "b": "ok"})
	got := q.want("a b")
	harness.Equal(t, "changes", q.batch("ChangeMessageVisibilityBatch",
		object{"Id": "long", "ReceiptHandle": got[0].ReceiptHandle, "VisibilityTimeout": 43201},
		object{"Id": "b", "ReceiptHandle": got[1].ReceiptHandle}, object{"Id": "junk", "ReceiptHandle": "junk"},
	), texts{"long": "InvalidParameterValue", "b": "ok", "junk": "ReceiptHandleIsInvalid"})
	harness.Equal(t, "deletes", q.batch("DeleteMessageBatch", object{"Id": "junk", "ReceiptHandle": "junk"}, object{"Id": "a", "ReceiptHandle": got[0].ReceiptHandle}),
		texts{"junk": "ReceiptHandleIsInvalid", "a": "ok"})
	harness.Equal(t, "change of a deleted message", q.batch("ChangeMessageVisibilityBatch", object{"Id": "a", "ReceiptHandle": got[0].ReceiptHandle}),
		texts{"a": "ReceiptHandleIsInvalid"})
	q.wantCounts(1, 0, 0)
}

func TestLargestMessageFitsHoweverItIsEscaped(t *testing.T) {
	q := start(t).create("q", nil)
	body := strings.Repeat("<", 1<<20) // which encoding/json spells with six bytes each
	q.send(body)
	if got := q.receive(); len(got) != 1 || got[0].Body != body {
		t.Errorf("%d messages came back, or another body", len(got))
	}
}

func TestFIFOQueue(t *testing.T) {
	q := start(t).create("q.fifo", texts{"FifoQueue": "true"})
	ids := func(group, id string) object { return object{"MessageGroupId": group, "MessageDeduplicationId": id} }
	first, _, third := q.send("a1", ids("a", "1")), q.send("b1", ids("b", "2")), q.send("a2", ids("a", "3"))
	harness.Equal(t, "a repeat's reply", q.send("a1", ids("a", "1")), first)
	if low, high := first["SequenceNumber"].(string), third["SequenceNumber"].(string); len(low) != 20 || len(high) != 20 || low >= high {
		t.Errorf("the sequence numbers are %s and %s", low, high)
	}
	attempt := object{"ReceiveRequestAttemptId": "try"}
	got := q.want("a1 a2 b1", attempt)
	harness.Equal(t, "a repeated receive", q.receive(attempt), got)
	system := got[0].Attributes
	harness.Equal(t, "ids", []any{got[0].MessageID, system["SequenceNumber"], system["MessageGroupId"], system["MessageDeduplicationId"]},
		[]any{first["MessageId"], first["SequenceNumber"], "a", "1"})
	q.broker.Advance(30 * time.Second)
	q.wantRefused("InvalidParameterValue", "has expired", "DeleteMessage", q.with(handleOf(got[0])))

	q.wantRefused("MissingParameter", "MessageGroupId", "SendMessage", q.with(object{"MessageBody": "a"}))
	q.wantRefused("InvalidParameterValue", "MessageGroupId", "SendMessageBatch", q.with(object{"Entries": []object{{"Id": "a", "MessageBody": "a"}}}))
	q.wantRefused("InvalidParameterValue", "ContentBasedDeduplication", "SendMessage", q.with(object{"MessageBody": "a", "MessageGroupId": "a"}))
	q.wantRefused("InvalidParameterValue", "ReceiveRequestAttemptId", "ReceiveMessage", q.with(object{"ReceiveRequestAttemptId": "a b"}))
}

func TestGroupsOfAStandardQueueTakeTurns(t *testing.T) {
	q := start(t).create("q", nil)
	for _, body := range []string{"a1", "a2", "a3", "b1"} {
		q.send(body, object{"MessageGroupId": body[:1]})
	}
	harness.Equal(t, "group", q.want("a1 b1 a2 a3")[1].Attributes["MessageGroupId"], "b")
}

func TestDeadLettersAreCountedOnAndMovedBack(t *testing.T) {
	s := start(t)
	dead := s.create("dead", nil)
	q := s.create("q", redriveTo(dead, 1))
	harness.Equal(t, "sources", dead.do("ListDeadLetterSourceQueues"), object{"queueUrls": []any{q.url}})
	given := attributes{"CC": text("dead"), "x-deliver-in": {DataType: "Number", StringValue: "60000"}}
	sent := q.send("a", object{"MessageAttributes": given})
	q.want("a", object{"VisibilityTimeout": 0})
	q.want("")
	letter := dead.want("a", object{"VisibilityTimeout": 0, "WaitTimeSeconds": 20})[0]
	harness.Equal(t, "letter", []any{letter.MessageID, letter.Attributes["ApproximateReceiveCount"], letter.Attributes["DeadLetterQueueSourceArn"], letter.MessageAttributes},
		[]any{sent["MessageId"], "2", q.arn, given})

	source := object{"SourceArn": dead.arn}
	handle := s.Must("StartMessageMoveTask", source)["TaskHandle"]
	harness.Equal(t, "count", q.want("a", object{"WaitTimeSeconds": 20})[0].Attributes["ApproximateReceiveCount"], "1")
	harness.Eventually(t, func() error {
		task := s.Must("ListMessageMoveTasks", source)["Results"].([]any)[0].(object)
		if task["Status"] != "COMPLETED" || task["ApproximateNumberOfMessagesMoved"] != 1.0 || task["TaskHandle"] != nil {
			return fmt.Errorf("the task %v is %v", handle, task)
		}
		return nil
	})
	dead.wantCounts(0, 0, 0)
}

func TestMoveTaskIsCancelledByItsHandle(t *testing.T) {
	s := start(t)
	dead := s.create("dead", nil)
	q := s.create("q", redriveTo(dead, 1))
	for range 60 {
		dead.send("a")
	}
	started := s.Must("StartMessageMoveTask", object{"SourceArn": dead.arn, "DestinationArn": q.arn, "MaxNumberOfMessagesPerSecond": 1})
	latest := func() object {
		return s.Must("ListMessageMoveTasks", object{"SourceArn": dead.arn})["Results"].([]any)[0].(object)
	}
	task := latest()
	harness.Equal(t, "task", []any{task["Status"], task["TaskHandle"], task["DestinationArn"], task["MaxNumberOfMessagesPerSecond"], task["ApproximateNumberOfMessagesToMove"]},
		[]any{"RUNNING", started["TaskHandle"], q.arn, 1.0, 60.0})
	moved := int(s.Must("CancelMessageMoveTask", started)["ApproximateNumberOfMessagesMoved"].(float64))
	harness.Equal(t, "status", latest()["Status"], "CANCELLED")
	q.wantCounts(moved, 0, 0)
	dead.wantCounts(60-moved, 0, 0)
}
