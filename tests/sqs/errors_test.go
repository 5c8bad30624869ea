package sqs

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func entries(count int, body string) object {
	list := make([]object, count)
	for i := range list {
		list[i] = object{"Id": fmt.Sprint(i), "MessageBody": body}
	}
	return object{"Entries": list}
}

func TestBadRequestsGetSQSsErrors(t *testing.T) {
	s := start(t)
	q := s.create("q", nil)
	const prefix, bad = "AWS.SimpleQueueService.", "InvalidParameterValue"
	named := func(name string, a attribute) object { return object{"MessageAttributes": attributes{name: a}} }
	eleven := attributes{}
	for i := range 11 {
		eleven[fmt.Sprint("a", i)] = text("a")
	}
	// An error that is not here has its code as its shape, and the status 400.
	kinds := map[string]harness.SQSError{
		bad:                         {Status: 400, Type: "InvalidParameterValueException", Code: bad},
		"MissingParameter":          {Status: 400, Type: "MissingRequiredParameterException", Code: "MissingParameter"},
		"NonExistentQueue":          {Status: 400, Type: "QueueDoesNotExist", Code: prefix + "NonExistentQueue"},
		"InvalidAddress":            {Status: 404, Type: "InvalidAddress", Code: "InvalidAddress"},
		"ReceiptHandleIsInvalid":    {Status: 404, Type: "ReceiptHandleIsInvalid", Code: "ReceiptHandleIsInvalid"},
		"ResourceNotFoundException": {Status: 404, Type: "ResourceNotFoundException", Code: "ResourceNotFoundException"},
	}
	for _, shape := range []string{"EmptyBatchRequest", "TooManyEntriesInBatchRequest", "BatchEntryIdsNotDistinct", "InvalidBatchEntryId", "BatchRequestTooLong"} {
		kinds[shape] = harness.SQSError{Status: 400, Type: shape, Code: prefix + shape}
	}
	for _, row := range []struct {
		action        string
		members       object
		code, mention string
	}{
		{"SendMessage", object{"QueueUrl": q.url + "2", "MessageBody": ""}, "NonExistentQueue", "does not exist"},
		{"SendMessage", object{"QueueUrl": "http://q"}, "NonExistentQueue", "does not exist"},
		{"SendMessage", object{"QueueUrl": "not a URL"}, "InvalidAddress", "not a URL"},
		{"SendMessage", object{"QueueUrl": nil}, "MissingParameter", "QueueUrl"},
		{"SendMessage", object{"MessageBody": ""}, "MissingParameter", "MessageBody"},
		{"SendMessage", object{"MessageBody": 1}, "SerializationException", "MessageBody"},
		{"SendMessage", object{"MessageBody": "a\x01"}, "InvalidMessageContents", "#x1"},
		{"SendMessage", object{"MessageBody": strings.Repeat("a", 1<<20-7), "MessageAttributes": attributes{"a": text("a")}}, bad, "1048576 bytes"},
		{"SendMessage", object{"DelaySeconds": -1}, bad, "DelaySeconds"},
		{"SendMessage", object{"DelaySeconds": 315_360_001}, bad, "DelaySeconds"},
		{"SendMessage", object{"MessageGroupId": ""}, bad, "MessageGroupId"},
		{"SendMessage", object{"MessageGroupId": strings.Repeat("g", 129)}, bad, "MessageGroupId"},
		{"SendMessage", object{"MessageDeduplicationId": "d"}, bad, "queue type"},
		{"SendMessage", object{"MessageAttributes": eleven}, bad, "[11]"},
		{"SendMessage", named("é", text("a")), bad, "can contain"},
		{"SendMessage", named("a..b", text("a")), bad, "period"},
		{"SendMessage", named("aws.a", text("a")), bad, "reserved"},
		{"SendMessage", named(strings.Repeat("n", 257), text("a")), bad, "256"},
		{"SendMessage", named("a", text("")), bad, "non-empty"},
		{"SendMessage", named("a", text("\x00")), "InvalidMessageContents", "attribute 'a'"},
		{"SendMessage", named("a", attribute{DataType: "Binary", StringValue: "a"}), bad, "non-empty"},
		{"SendMessage", named("a", attribute{DataType: "Strings", StringValue: "a"}), bad, "type"},
		{"SendMessage", named("a", attribute{DataType: "Number", StringValue: "0x10"}), bad, "number"},
		{"SendMessage", named("a", attribute{DataType: "Number", StringValue: "1e127"}), bad, "number"},
		{"SendMessage", named("a", attribute{DataType: "Number", StringValue: strings.Repeat("1", 39)}), bad, "number"},
		{"SendMessage", object{"MessageSystemAttributes": attributes{"SenderId": text("a")}}, bad, "AWSTraceHeader"},
		{"SendMessageBatch", entries(0, "a"), "EmptyBatchRequest", "SendMessageBatchRequestEntry"},
		{"SendMessageBatch", entries(11, "a"), "TooManyEntriesInBatchRequest", "sent 11"},
		{"SendMessageBatch", entries(2, strings.Repeat("a", 1<<19+1)), "BatchRequestTooLong", "1048578"},
		{"DeleteMessageBatch", object{"Entries": []object{{"Id": "a"}, {"Id": "a"}}}, "BatchEntryIdsNotDistinct", "Id a"},
		{"ChangeMessageVisibilityBatch", object{"Entries": []object{{"Id": "a.b"}}}, "InvalidBatchEntryId", "alphanumeric"},
		{"ReceiveMessage", object{"MaxNumberOfMessages": 0}, bad, "MaxNumberOfMessages"},
		{"ReceiveMessage", object{"MaxNumberOfMessages": 11}, bad, "MaxNumberOfMessages"},
		{"ReceiveMessage", object{"WaitTimeSeconds": 21}, bad, "WaitTimeSeconds"},
		{"ReceiveMessage", object{"VisibilityTimeout": 43201}, bad, "VisibilityTimeout"},
		{"DeleteMessage", nil, "MissingParameter", "ReceiptHandle"},
		{"DeleteMessage", object{"ReceiptHandle": "junk"}, "ReceiptHandleIsInvalid", "junk"},
		{"CreateQueue", object{"QueueName": "a b"}, bad, "alphanumeric"},
		{"GetQueueUrl", object{"QueueName": "Q"}, "NonExistentQueue", "does not exist"},
		{"GetQueueAttributes", object{"AttributeNames": []string{"All", "Colour"}}, "InvalidAttributeName", "Colour"},
		{"SetQueueAttributes", object{"Attributes": texts{"VisibilityTimeout": "-1"}}, "InvalidAttributeValue", "VisibilityTimeout"},
		{"ListQueues", object{"MaxResults": 1001}, bad, "MaxResults"},
		{"ListQueues", object{"NextToken": "?"}, bad, "NextToken"},
		{"TagQueue", nil, "MissingParameter", "Tags"},
		{"StartMessageMoveTask", object{"SourceArn": "q"}, bad, "SourceArn"},
		{"StartMessageMoveTask", object{"SourceArn": q.arn + "2"}, "ResourceNotFoundException", ""},
		{"CancelMessageMoveTask", object{"TaskHandle": "junk"}, "ResourceNotFoundException", ""},
		{"Publish", nil, "InvalidAction", "Publish"},
	} {
		want, special := kinds[row.code]
		if !special {
			want = harness.SQSError{Status: 400, Type: row.code, Code: row.code}
		}
		got := s.wantRefused(row.code, row.mention, row.action, q.with(object{"MessageBody": "a"}, row.members))
		want.Message = got.Message
		harness.Equal(t, "error", got, want)
	}
	q.wantCounts(0, 0, 0)
}

// plain makes a request that is not signed, with a form as its body unless that is empty.
func (s service) plain(method, path, form string) (*http.Response, []byte) {
	s.T.Helper()
	request, err := http.NewRequest(method, s.URL+path, strings.NewReader(form))
	harness.Must(s.T, err)
	if form != "" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")
	}
	response, err := s.HTTP.Do(request)
	harness.Must(s.T, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	harness.Must(s.T, err)
	return response, body
}

func TestQueryProtocolAndSNSAreRefusedInXML(t *testing.T) {
	s := start(t)
	for _, row := range []struct{ method, path, form, namespace, mention string }{
		{http.MethodPost, "/", "Action=ListQueues&Version=2012-11-05", "queue", "upgrade the SDK"},
		{http.MethodGet, "/000000000000/q?Action=ReceiveMessage&Version=2012-11-05", "", "queue", "upgrade the SDK"},
		{http.MethodPost, "/", "Action=CreateTopic&Name=t&Version=2010-03-31", "sns", "not SNS"},
	} {
		response, body := s.plain(row.method, row.path, row.form)
		var got struct {
			XMLName xml.Name
			Error   struct{ Type, Code, Message string }
			ID      string `xml:"RequestId"`
		}
		harness.Must(t, xml.Unmarshal(body, &got))
		harness.Equal(t, "error", []any{response.StatusCode, got.XMLName.Local, got.Error.Type, got.Error.Code, got.ID},
			[]any{400, "ErrorResponse", "Sender", "InvalidAction", response.Header.Get("X-Amzn-RequestId")})
		if !strings.HasPrefix(got.XMLName.Space, "http://"+row.namespace+".") || !strings.Contains(got.Error.Message, row.mention) {
			t.Errorf("%s %s%s: %s", row.method, row.path, row.form, body)
		}
	}
}

func TestOtherRoutesOfTheListenerAreNotShadowed(t *testing.T) {
	s := start(t)
	for _, row := range []struct {
		method, path, form string
		status             int
	}{
		{http.MethodGet, "/", "", http.StatusOK},
		{http.MethodGet, "/healthz?Action=ListQueues", "", http.StatusOK},
		{http.MethodPost, "/api/definitions", "Action=ListQueues", http.StatusUnauthorized},
		{http.MethodPost, "/cairnmq.v1.QueueService/Send", "Action=ListQueues", http.StatusUnauthorized},
	} {
		response, _ := s.plain(row.method, row.path, row.form)
		harness.Equal(t, row.path, response.StatusCode, row.status)
	}
}
