package sqs

import (
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestQueueFromCreationToDeletion(t *testing.T) {
	s := start(t)
	q := s.create("q", texts{"DelaySeconds": "5"})
	s.create("q", nil)
	s.wantRefused("QueueAlreadyExists", "DelaySeconds", "CreateQueue", object{"QueueName": "q", "Attributes": texts{"DelaySeconds": "6"}})
	harness.Equal(t, "URL", s.Must("GetQueueUrl", object{"QueueName": "q"}), object{"QueueUrl": q.url})

	q.do("SetQueueAttributes", object{"Attributes": texts{"VisibilityTimeout": "7"}})
	harness.Equal(t, "attributes", q.attributes("DelaySeconds", "VisibilityTimeout", "QueueArn", "Policy"),
		texts{"DelaySeconds": "5", "VisibilityTimeout": "7", "QueueArn": q.arn})
	if all := q.attributes("All"); all["MessageRetentionPeriod"] != "345600" || len(all["CreatedTimestamp"]) != 10 || len(all["LastModifiedTimestamp"]) != 10 {
		t.Errorf("the attributes are %v", all)
	}
	harness.Equal(t, "no attributes", q.do("GetQueueAttributes"), object{})

	q.do("AddPermission", object{"Label": "partner", "AWSAccountIds": []string{"111111111111"}, "Actions": []string{"SendMessage"}})
	if policy := q.attributes("Policy")["Policy"]; !strings.Contains(policy, "partner") || !strings.Contains(policy, q.arn) {
		t.Errorf("the policy is %s", policy)
	}
	q.do("RemovePermission", object{"Label": "partner"})
	harness.Equal(t, "policy", strings.Contains(q.attributes("Policy")["Policy"], "partner"), false)

	q.do("DeleteQueue")
	s.wantRefused("NonExistentQueue", "does not exist", "DeleteQueue", q.with())
	s.create("q", texts{"DelaySeconds": "6"})
}

func TestTags(t *testing.T) {
	s := start(t)
	s.Must("CreateQueue", object{"QueueName": "q", "tags": texts{"team": "a", "empty": ""}})
	q := s.queue("q")
	q.do("TagQueue", object{"Tags": texts{"team": "b", "Team": "c"}})
	harness.Equal(t, "tags", q.do("ListQueueTags"), object{"Tags": object{"team": "b", "Team": "c", "empty": ""}})
	q.do("UntagQueue", object{"TagKeys": []string{"team", "Team", "empty", "other"}})
	harness.Equal(t, "tags", q.do("ListQueueTags"), object{})
}

func TestQueuesAreListedInPages(t *testing.T) {
	s := start(t)
	harness.Equal(t, "no queues", s.Must("ListQueues", ""), object{})
	a1, a2, a3, _ := s.create("a1", nil), s.create("a2", nil), s.create("a3", nil), s.create("b", nil)
	harness.Equal(t, "all", s.Must("ListQueues", object{"QueueNamePrefix": "a"}), object{"QueueUrls": []any{a1.url, a2.url, a3.url}})
	first := s.Must("ListQueues", object{"QueueNamePrefix": "a", "MaxResults": 2})
	harness.Equal(t, "first page", first["QueueUrls"], any([]any{a1.url, a2.url}))
	harness.Equal(t, "last page", s.Must("ListQueues", object{"QueueNamePrefix": "a", "MaxResults": 2, "NextToken": first["NextToken"]}), object{"QueueUrls": []any{a3.url}})
}

func TestOnlyTheNameInAURLCounts(t *testing.T) {
	s := start(t)
	const name = "orders/new é?%"
	c := s.amqp()
	c.Must(c.DeclareQueue(name, harness.Traits{}))
	q := s.queue(url.PathEscape(name))
	harness.Equal(t, "URLs", s.Must("ListQueues", nil), object{"QueueUrls": []any{q.url}})
	q.send("a", object{"QueueUrl": "https://sqs.example/123456789012/" + url.PathEscape(name)})
	q.want("a")
	s.create("bare", nil).send("b", object{"QueueUrl": "bare"})
	s.queue("bare").want("b")
}

func TestRightsRestartsAndMetricsOfARealProcess(t *testing.T) {
	b := harness.Private(t, "--public-url", "https://mq.example")
	admin := service{SQS: b.SQS(t)}
	for _, name := range []string{"orders", "other"} {
		harness.Equal(t, "URL", admin.Must("CreateQueue", object{"QueueName": name}), object{"QueueUrl": "https://mq.example/000000000000/" + name})
	}
	console := b.Console(t)
	console.Reading(`{"users": [{"name": "shop", "password": "secret", "tags": ""}],
		"permissions": [{"user": "shop", "vhost": "/", "configure": "^$", "write": "^orders$", "read": "^$"}]}`).Run("definitions import -")
	id, secret := console.AccessKey("shop")
	shop := service{SQS: harness.NewSQS(t, admin.URL, id, secret)}
	orders := shop.queue("orders")
	orders.send("a")
	shop.wantRefused("AccessDenied", "other", "SendMessage", shop.queue("other").with(object{"MessageBody": "a"}))
	for _, action := range []string{"ReceiveMessage", "PurgeQueue", "DeleteQueue"} {
		shop.wantRefused("AccessDenied", "orders", action, orders.with())
	}
	service{SQS: harness.NewSQS(t, admin.URL, id, "wrong")}.wantRefused("SignatureDoesNotMatch", "secret", "ListQueues", nil)
	service{SQS: harness.NewSQS(t, admin.URL, "test", "test")}.wantRefused("InvalidClientTokenId", "--sqs-anonymous-user", "ListQueues", nil)
	admin.wantRefused("InvalidAction", "MadeUp", "MadeUp", nil)
	b.WantSeries(t, `cairnmq_sqs_calls_total{action="CreateQueue",result="ok"} 2`, `cairnmq_sqs_calls_total{action="SendMessage",result="AccessDenied"} 1`,
		`cairnmq_sqs_calls_total{action="unknown",result="InvalidAction"} 1`)

	m := admin.queue("orders").want("a", object{"VisibilityTimeout": 3600})[0]
	harness.Equal(t, "sender", m.Attributes["SenderId"], "shop")
	b.Restart(t, syscall.SIGKILL)
	orders = service{SQS: b.SQS(t)}.queue("orders")
	orders.want("")
	orders.do("ChangeMessageVisibility", handleOf(m), object{"VisibilityTimeout": 0})
	harness.Equal(t, "count", orders.want("a")[0].Attributes["ApproximateReceiveCount"], "2")
}
