package awssdk

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"
)

// connect returns a client whose retries outlast a restart.
func connect(t *testing.T) *sqs.Client {
	if os.Getenv("RESTART_URL") == "" {
		t.Skip("this needs a broker: run go test -run TestTheGoSDK in the folder above")
	}
	return NewClient(os.Getenv("AWS_ENDPOINT_URL"), os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"),
		retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.MaxBackoff, o.RateLimiter = 600, 50*time.Millisecond, ratelimit.None
		}))
}

const accounts, paymentsEach, workers = 4, 100, 3

// ledger books the payments of each account, which must come once each and in order.
type ledger struct {
	client *sqs.Client
	url    *string
	// closed is called when all is booked and deleted.
	closed func()

	mu      sync.Mutex
	next    map[string]int // by account
	deleted int
}

// The SDK sends again whatever the restart has left unanswered. De-duplication must hide that for a send,
// and the attempt's id for a receive, whose messages would otherwise be gone for an hour.
func TestEachPaymentIsBookedOnceAndInOrderThroughARestart(t *testing.T) {
	client := connect(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	queue, err := client.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new("payments.fifo"), Attributes: map[string]string{
		"FifoQueue": "true", "ContentBasedDeduplication": "true", "VisibilityTimeout": "3600",
	}})
	if err != nil {
		t.Fatal(err)
	}
	group, ctx := errgroup.WithContext(ctx)
	working, closed := context.WithCancel(ctx)
	defer closed()
	l := &ledger{client: client, url: queue.QueueUrl, closed: closed, next: map[string]int{}}
	for account := range accounts {
		group.Go(func() error { return l.pay(ctx, account) })
	}
	for range workers {
		group.Go(func() error { return l.work(working) })
	}
	if err := group.Wait(); err != nil || l.deleted != accounts*paymentsEach {
		t.Fatalf("%d payments were done, and the next are %v: %v", l.deleted, l.next, err)
	}

	left, err := client.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: l.url, AttributeNames: []types.QueueAttributeName{"All"}})
	if err != nil || left.Attributes["ApproximateNumberOfMessages"] != "0" || left.Attributes["ApproximateNumberOfMessagesNotVisible"] != "0" {
		t.Errorf("the queue is left with %+v, and the error %v", left, err)
	}
}

// pay sends an account's payments. The first account restarts the broker halfway, while the others go on.
func (l *ledger) pay(ctx context.Context, account int) error {
	const batch = 5
	for first := 0; first < paymentsEach; first += batch {
		if account == 0 && first == paymentsEach/2 {
			if err := restart(); err != nil {
				return err
			}
		}
		request := &sqs.SendMessageBatchInput{QueueUrl: l.url}
		for n := first; n < first+batch; n++ {
			request.Entries = append(request.Entries, types.SendMessageBatchRequestEntry{
				Id: new(strconv.Itoa(n)), MessageGroupId: new(strconv.Itoa(account)), MessageBody: new(payment(strconv.Itoa(account), n)),
			})
		}
		sent, err := l.client.SendMessageBatch(ctx, request)
		if err != nil {
			return err
		}
		if len(sent.Successful) != batch {
			return fmt.Errorf("some payments were refused: %+v", sent.Failed)
		}
	}
	return nil
}

func payment(account string, n int) string {
	return fmt.Sprintf("payment %d of account %s", n, account)
}

func restart() error {
	response, err := http.Post(os.Getenv("RESTART_URL"), "", nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (l *ledger) work(ctx context.Context) error {
	for {
		got, err := l.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl: l.url, MaxNumberOfMessages: 10, WaitTimeSeconds: 20, ReceiveRequestAttemptId: new(rand.Text()),
			MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameMessageGroupId},
		})
		if ctx.Err() != nil {
			return nil
		}
		if err == nil && len(got.Messages) > 0 {
			err = l.handle(ctx, got.Messages)
		}
		if err != nil {
			return err
		}
	}
}

func (l *ledger) handle(ctx context.Context, messages []types.Message) error {
	request := &sqs.DeleteMessageBatchInput{QueueUrl: l.url}
	for _, m := range messages {
		if err := l.book(m.Attributes["MessageGroupId"], *m.Body); err != nil {
			return err
		}
		request.Entries = append(request.Entries, types.DeleteMessageBatchRequestEntry{Id: m.MessageId, ReceiptHandle: m.ReceiptHandle})
	}
	deleted, err := l.client.DeleteMessageBatch(ctx, request)
	if err != nil {
		return err
	}
	if len(deleted.Successful) != len(messages) {
		return fmt.Errorf("some deletes were refused: %+v", deleted.Failed)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deleted += len(messages)
	if l.deleted == accounts*paymentsEach {
		l.closed()
	}
	return nil
}

func (l *ledger) book(account, body string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if want := payment(account, l.next[account]); body != want {
		return fmt.Errorf("got %q, want %q", body, want)
	}
	l.next[account]++
	return nil
}
