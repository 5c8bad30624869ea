package cluster

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestAVisibilityTimeoutAndItsHandleOutlastTheLeader(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out this test, which starts a cluster")
	}
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	follower := c.Others(leader)[0]
	id, secret := follower.Console(t).AccessKey("guest")
	client := harness.NewSQS(t, follower.HTTPURL(), id, secret)
	url := client.Must("CreateQueue", map[string]any{"QueueName": "work"})["QueueUrl"]
	type message struct {
		Body, ReceiptHandle string
		Attributes          struct{ ApproximateReceiveCount string }
	}
	receive := func(most int) []message {
		var reply struct{ Messages []message }
		harness.Must(t, client.Call("ReceiveMessage", map[string]any{
			"QueueUrl": url, "MaxNumberOfMessages": most, "VisibilityTimeout": 3600, "MessageSystemAttributeNames": []string{"All"},
		}, &reply))
		return reply.Messages
	}
	handles := map[string]string{}
	for _, body := range []string{"deleted", "given back"} {
		client.Must("SendMessage", map[string]any{"QueueUrl": url, "MessageBody": body})
		got := receive(1)
		harness.Equal(t, "messages", len(got), 1)
		handles[body] = got[0].ReceiptHandle
	}

	c.Kill(leader)
	harness.Eventually(t, func() error { return client.Call("GetQueueUrl", map[string]any{"QueueName": "work"}, new(any)) })
	harness.Equal(t, "messages that are visible to the new leader", receive(10), nil)

	client.Must("DeleteMessage", map[string]any{"QueueUrl": url, "ReceiptHandle": handles["deleted"]})
	client.Must("ChangeMessageVisibility", map[string]any{"QueueUrl": url, "ReceiptHandle": handles["given back"], "VisibilityTimeout": 0})
	got := receive(10)
	harness.Equal(t, "messages", len(got), 1)
	harness.Equal(t, "body and count", []string{got[0].Body, got[0].Attributes.ApproximateReceiveCount}, []string{"given back", "2"})
	follower.WantSeries(t, `rabbitmq_queue_messages{queue="work",vhost="/"} 1`)
}
