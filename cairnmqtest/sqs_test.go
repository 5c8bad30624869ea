package cairnmqtest_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/cairnmqtest"
)

func TestAnSQSClientMayHaveAMadeUpKey(t *testing.T) {
	b := cairnmqtest.Start(t)
	request, err := http.NewRequest(http.MethodPost, b.HTTPURL(), strings.NewReader(`{"QueueName":"orders"}`))
	check(t, err)
	request.Close = true
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	request.Header.Set("X-Amz-Target", "AmazonSQS.CreateQueue")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20300131/us-east-1/sqs/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	check(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Fatalf("the status is %d", response.StatusCode)
	}
	_, err = open(t, b).QueueDeclarePassive("orders", true, false, false, false, nil)
	check(t, err)
}
