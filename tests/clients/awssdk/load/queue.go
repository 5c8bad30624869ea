package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
	"github.com/cairnmq/cairnmq/tests/clients/awssdk"
)

const (
	// hiddenFor is longer than any run, so a message that comes twice is a fault.
	hiddenFor = time.Hour
	wait      = 20 * time.Second
)

// queue is one queue through one protocol. A batch that fails in part is an error.
type queue interface {
	send(ctx context.Context, bodies []string) error
	receive(ctx context.Context, most int) (bodies, handles []string, _ error)
	remove(ctx context.Context, handles []string) error
}

func openQueue(ctx context.Context, protocol, endpoint, name string) (queue, error) {
	switch protocol {
	case "sqs":
		// A retry would hide a failure.
		client := awssdk.NewClient(endpoint, "guest", "guest", aws.NopRetryer{})
		created, err := client.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: &name})
		if err != nil {
			return nil, err
		}
		return sqsQueue{client, created.QueueUrl}, nil
	case "poll":
		return pollQueue{pb.NewQueueServiceClient(asGuest{awssdk.NewHTTPClient()}, endpoint, connect.WithProtoJSON()), name}, nil
	default:
		return nil, fmt.Errorf("there is no protocol %q: choose sqs or poll", protocol)
	}
}

type sqsQueue struct {
	client *sqs.Client
	url    *string
}

func (q sqsQueue) send(ctx context.Context, bodies []string) error {
	entries := make([]types.SendMessageBatchRequestEntry, len(bodies))
	for i := range bodies {
		entries[i] = types.SendMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), MessageBody: &bodies[i]}
	}
	reply, err := q.client.SendMessageBatch(ctx, &sqs.SendMessageBatchInput{QueueUrl: q.url, Entries: entries})
	if err == nil && len(reply.Failed) > 0 {
		err = fmt.Errorf("a send failed: %s", aws.ToString(reply.Failed[0].Message))
	}
	return err
}

func (q sqsQueue) receive(ctx context.Context, most int) (bodies, handles []string, _ error) {
	reply, err := q.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl: q.url, MaxNumberOfMessages: int32(most), VisibilityTimeout: int32(hiddenFor.Seconds()), WaitTimeSeconds: int32(wait.Seconds()),
	})
	if err != nil {
		return nil, nil, err
	}
	for _, m := range reply.Messages {
		bodies, handles = append(bodies, aws.ToString(m.Body)), append(handles, aws.ToString(m.ReceiptHandle))
	}
	return bodies, handles, nil
}

func (q sqsQueue) remove(ctx context.Context, handles []string) error {
	entries := make([]types.DeleteMessageBatchRequestEntry, len(handles))
	for i := range handles {
		entries[i] = types.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: &handles[i]}
	}
	reply, err := q.client.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: q.url, Entries: entries})
	if err == nil && len(reply.Failed) > 0 {
		err = fmt.Errorf("a delete failed: %s", aws.ToString(reply.Failed[0].Message))
	}
	return err
}

type asGuest struct{ client *http.Client }

func (c asGuest) Do(r *http.Request) (*http.Response, error) {
	r.SetBasicAuth("guest", "guest")
	return c.client.Do(r)
}

type pollQueue struct {
	client pb.QueueServiceClient
	name   string
}

func (q pollQueue) send(ctx context.Context, bodies []string) error {
	messages := make([]*pb.OutgoingMessage, len(bodies))
	for i, body := range bodies {
		messages[i] = &pb.OutgoingMessage{Body: []byte(body)}
	}
	reply, err := q.client.Send(ctx, &pb.SendRequest{RoutingKey: q.name, Messages: messages})
	for _, result := range reply.GetResults() {
		if result.Status != pb.SendResult_QUEUED {
			return fmt.Errorf("a send failed: %v", result)
		}
	}
	return err
}

func (q pollQueue) receive(ctx context.Context, most int) (bodies, handles []string, _ error) {
	reply, err := q.client.Receive(ctx, &pb.ReceiveRequest{
		Queue: q.name, MaxMessages: new(int32(most)), InvisibleDuration: durationpb.New(hiddenFor), Wait: durationpb.New(wait),
	})
	for _, m := range reply.GetMessages() {
		bodies, handles = append(bodies, string(m.Body)), append(handles, m.Receipt)
	}
	return bodies, handles, err
}

func (q pollQueue) remove(ctx context.Context, handles []string) error {
	reply, err := q.client.Ack(ctx, &pb.AckRequest{Queue: q.name, Receipts: handles})
	if len(reply.GetFailed()) > 0 {
		err = fmt.Errorf("an ack failed: %s", reply.Failed[0].Reason)
	}
	return err
}
