//go:build linux

package main

// These hard clients use SQS's API.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// inFlightMessages is more than the 120,000 that one queue may have in flight.
const inFlightMessages = 150_000

// sqsTransport keeps a connection for each busy client.
var sqsTransport = &http.Transport{MaxIdleConnsPerHost: manyConnections}

// sqsRequest returns a signed request about backlogQueue.
func (b *broker) sqsRequest(ctx context.Context, keyID, secret, action string, fields object) (*http.Request, error) {
	fields["QueueUrl"] = "http://" + b.httpAddress + "/000000000000/" + backlogQueue
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+b.httpAddress, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	request.Header.Set("X-Amz-Target", "AmazonSQS."+action)
	(&harness.SQS{KeyID: keyID, Secret: secret, Region: "us-east-1"}).Sign(request, body)
	return request, nil
}

// callSQS uses guest's key, and returns how many messages the answer has.
func (b *broker) callSQS(ctx context.Context, action string, fields object) (int, error) {
	request, err := b.sqsRequest(ctx, "guest", "guest", action, fields)
	if err != nil {
		return 0, err
	}
	response, err := sqsTransport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	var reply struct {
		Messages []struct{}
		Message  string
	}
	err = json.Unmarshal(answer, &reply)
	if response.StatusCode != http.StatusOK {
		err = &statusError{response.StatusCode, reply.Message}
	}
	return len(reply.Messages), err
}

func receiveWithoutDelete(ctx context.Context, b *broker) (string, error) {
	var received atomic.Int64
	_, err := inParallel(inFlightMessages/10, atOnce, func(int) error {
		count, err := b.callSQS(ctx, "ReceiveMessage", object{"MaxNumberOfMessages": 10, "VisibilityTimeout": 3600, "WaitTimeSeconds": 1})
		received.Add(int64(count))
		return err
	})
	switch {
	case received.Load() == 0:
		return "", errors.Join(errors.New("it got no message"), err)
	case err == nil:
		return "", fmt.Errorf("it got %d messages, and no refusal", received.Load())
	default:
		return orRefusal(fmt.Sprintf("It was given %d of %d messages", received.Load(), inFlightMessages), err)
	}
}

// sendBadlySigned knows a key's id and not its secret, which the broker can tell only from the whole body. Half of its
// calls are sent whole, and half lack their last byte. A client with another key must still be served.
func sendBadlySigned(ctx context.Context, b *broker) (string, error) {
	// Without the interval, the client's own writes would take both cores.
	const count, size, interval = 2000, 1 << 20, time.Millisecond
	var key struct {
		ID string `json:"access_key_id"`
	}
	answer, err := b.call(ctx, http.MethodPost, "/api/users/guest/access-keys", object{})
	if err == nil {
		err = json.Unmarshal(answer, &key)
	}
	if err != nil {
		return "", err
	}
	request, err := b.sqsRequest(ctx, key.ID, "a guess", "SendMessage", object{"MessageBody": strings.Repeat("a", size)})
	if err != nil {
		return "", err
	}
	var call bytes.Buffer
	if err := request.Write(&call); err != nil {
		return "", err
	}
	turns := time.NewTicker(interval)
	defer turns.Stop()
	_, err = inParallel(count, atOnce, func(i int) error {
		<-turns.C
		conn, err := net.Dial("tcp", b.httpAddress)
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		_ = conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		_, _ = conn.Write(call.Bytes()[:call.Len()-i%2]) // the broker may close it meanwhile, or leave it unread
		return nil
	})
	if err != nil {
		return "", err
	}

	start := time.Now()
	if _, err := b.callSQS(ctx, "SendMessage", object{"MessageBody": "well signed"}); err != nil {
		return "", fmt.Errorf("a well-signed call: %w", err)
	}
	took := time.Since(start).Round(time.Millisecond)
	queued, err := b.callSQS(ctx, "ReceiveMessage", object{"MaxNumberOfMessages": 10})
	if err == nil && queued != 1 {
		err = fmt.Errorf("%d messages were queued, and one was well signed", queued)
	}
	return fmt.Sprintf("None of %d was queued, and a well-signed call then took %v", count, took), err
}

// parkReceives makes 2,000 calls a second, each on a connection of its own, as the SDKs do.
func parkReceives(ctx context.Context, b *broker) (string, error) {
	const count, callsAtOnce, interval = 9000, 10, 5 * time.Millisecond
	var all calls
	for i := range count {
		go func() {
			_, err := b.callSQS(ctx, "ReceiveMessage", object{"WaitTimeSeconds": 20})
			all.ended(err)
		}()
		if i%callsAtOnce == 0 {
			time.Sleep(interval)
		}
	}
	if err := sleep(ctx, holdTime); err != nil {
		return "", err
	}
	all.ended(b.checkCallsWait(ctx))
	return all.outcome(count, "calls waited")
}
