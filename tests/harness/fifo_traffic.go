package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"
)

// FIFOTraffic keeps a FIFO queue busy over SQS while a test does harm to its broker, and records what the clients see.
//
// Each sender has groups of its own, and sends a batch again until it is answered. After a failure it
// also repeats the last batch that succeeded, so every fault tries the window of de-duplication. Workers
// delete most of what they receive, and give some back once.
type FIFOTraffic struct {
	t        *testing.T
	queueURL string
	clients  []*SQS
	began    time.Time

	stopSending, stopWorking context.CancelFunc
	senders, workers         sync.WaitGroup

	mu      sync.Mutex
	history FIFOHistory
}

const (
	fifoSenders, fifoWorkers = 3, 3
	groupsPerSender          = 2
	fifoBatch                = 5
	// fifoPause paces each sender, and each client that has met a failure.
	fifoPause = 25 * time.Millisecond
)

// StartFIFOTraffic creates the queue. Its clients are spread over the endpoints, which must outlast restarts.
func StartFIFOTraffic(t *testing.T, endpoints ...string) *FIFOTraffic {
	t.Helper()
	f := &FIFOTraffic{t: t, began: time.Now(), history: FIFOHistory{Deleted: map[Job]time.Duration{}}}
	// The timeout is short because each answer that is lost hides its groups for so long.
	created := NewSQS(t, endpoints[0], "guest", "guest").Must("CreateQueue", map[string]any{
		"QueueName": "payments.fifo", "Attributes": map[string]string{"FifoQueue": "true", "VisibilityTimeout": "1"},
	})
	f.queueURL = created["QueueUrl"].(string)
	for _, endpoint := range endpoints {
		client := NewSQS(t, endpoint, "guest", "guest")
		// A frozen node answers nothing.
		client.HTTP.Timeout = 2 * time.Second
		f.clients = append(f.clients, client)
	}

	var sending, working context.Context
	sending, f.stopSending = context.WithCancel(t.Context())
	working, f.stopWorking = context.WithCancel(t.Context())
	for i := range fifoSenders {
		// Each sender stays with one node. So when the leader is cut off, a sender is still talking to it.
		f.senders.Go(func() { f.send(sending, f.clients[i%len(f.clients)], i*groupsPerSender) })
	}
	for i := range fifoWorkers {
		f.workers.Go(func() { f.work(working, i) })
	}
	t.Cleanup(f.senders.Wait)
	t.Cleanup(f.workers.Wait)
	return f
}

func (f *FIFOTraffic) note(change func(*FIFOHistory)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.history)
}

// call fails the test on a refusal that an SDK would not retry. No fault of the broker's may look like one of the client's.
func (f *FIFOTraffic) call(client *SQS, action string, request map[string]any, reply any) (answered bool) {
	request["QueueUrl"] = f.queueURL
	err := client.Call(action, request, reply)
	if refusal, ok := errors.AsType[*SQSError](err); ok && refusal.Status < http.StatusInternalServerError {
		f.t.Errorf("%s: %v", action, err)
	}
	return err == nil
}

func (f *FIFOTraffic) send(ctx context.Context, client *SQS, firstGroup int) {
	var next, answered int // numbers of batches
	for sending := 0; ctx.Err() == nil; sending++ {
		jobs := make([]Job, fifoBatch)
		for i := range jobs {
			n := next*fifoBatch + i
			jobs[i] = Job{firstGroup + n%groupsPerSender, n / groupsPerSender}
		}
		if f.sendBatch(client, jobs, sending) {
			answered, next = max(answered, next), next+1
		} else {
			next = answered
		}
		time.Sleep(fifoPause)
	}
}

func (f *FIFOTraffic) sendBatch(client *SQS, jobs []Job, sending int) (succeeded bool) {
	var entries []map[string]string
	for i, job := range jobs {
		entries = append(entries, map[string]string{
			"Id": strconv.Itoa(i), "MessageBody": fmt.Sprint(job.Key, job.Number, sending),
			"MessageGroupId": strconv.Itoa(job.Key), "MessageDeduplicationId": fmt.Sprint(job.Key, "-", job.Number),
		})
	}
	var reply struct {
		Successful []struct {
			Index     int `json:"Id,string"`
			MessageID string
			Sequence  uint64 `json:"SequenceNumber,string"`
		}
		Failed []map[string]any
	}
	if !f.call(client, "SendMessageBatch", map[string]any{"Entries": entries}, &reply) {
		return false
	}
	if len(reply.Successful) != len(jobs) {
		f.t.Errorf("a batch was taken only in part: %+v", reply)
		return false
	}
	f.note(func(h *FIFOHistory) {
		for _, sent := range reply.Successful {
			h.Sends = append(h.Sends, FIFOSend{jobs[sent.Index], FIFOIdentity{sent.MessageID, sent.Sequence}})
		}
	})
	return true
}

// work takes the endpoints in turn, so a handle is often used at another node than the one that gave it.
func (f *FIFOTraffic) work(ctx context.Context, turn int) {
	next := func() *SQS {
		turn++
		return f.clients[turn%len(f.clients)]
	}
	for ctx.Err() == nil {
		messages, handles := f.receive(next())
		if len(messages) == 0 {
			time.Sleep(fifoPause)
			continue
		}
		f.settle(next(), messages, handles)
	}
}

func (f *FIFOTraffic) receive(client *SQS) (_ []FIFOMessage, handles []string) {
	var reply struct {
		Messages []struct {
			MessageID, ReceiptHandle, Body string
			Attributes                     struct {
				Sequence uint64 `json:"SequenceNumber,string"`
				Receives int    `json:"ApproximateReceiveCount,string"`
			}
		}
	}
	r := FIFOReceive{Began: time.Since(f.began)}
	request := map[string]any{"MaxNumberOfMessages": 10, "WaitTimeSeconds": 1, "MessageSystemAttributeNames": []string{"All"}}
	if !f.call(client, "ReceiveMessage", request, &reply) || len(reply.Messages) == 0 {
		return nil, nil
	}
	failed := map[int]bool{} // by group: what comes behind a message that is given back must be given back too
	for _, got := range reply.Messages {
		m := FIFOMessage{FIFOIdentity: FIFOIdentity{got.MessageID, got.Attributes.Sequence}, Receives: got.Attributes.Receives}
		if _, err := fmt.Sscan(got.Body, &m.Key, &m.Number, &m.Sending); err != nil {
			f.t.Errorf("a job has the body %q", got.Body)
		}
		failed[m.Key] = failed[m.Key] || m.Receives == 1 && m.Number%17 == 0
		m.Done = !failed[m.Key]
		r.Messages, handles = append(r.Messages, m), append(handles, got.ReceiptHandle)
	}
	f.note(func(h *FIFOHistory) { h.Receives = append(h.Receives, r) })
	return r.Messages, handles
}

// settle tries once. Whatever it fails to settle comes back at its deadline.
func (f *FIFOTraffic) settle(client *SQS, messages []FIFOMessage, handles []string) {
	var done, back []map[string]any
	for i, m := range messages {
		entry := map[string]any{"Id": strconv.Itoa(i), "ReceiptHandle": handles[i]}
		if m.Done {
			done = append(done, entry)
		} else {
			entry["VisibilityTimeout"] = 0
			back = append(back, entry)
		}
	}
	var reply struct {
		Successful []struct {
			Index int `json:"Id,string"`
		}
	}
	if len(done) > 0 && f.call(client, "DeleteMessageBatch", map[string]any{"Entries": done}, &reply) {
		f.note(func(h *FIFOHistory) {
			for _, deleted := range reply.Successful {
				job := messages[deleted.Index].Job
				if _, earlier := h.Deleted[job]; !earlier {
					h.Deleted[job] = time.Since(f.began)
				}
			}
		})
	}
	if len(back) > 0 {
		f.call(client, "ChangeMessageVisibilityBatch", map[string]any{"Entries": back}, &reply)
	}
}

// AwaitProgress returns once so many more sends and deletes have been answered.
func (f *FIFOTraffic) AwaitProgress(count int) {
	f.t.Helper()
	progress := func() (sends, deletes int) {
		f.note(func(h *FIFOHistory) { sends, deletes = len(h.Sends), len(h.Deleted) })
		return sends, deletes
	}
	sendsBefore, deletesBefore := progress()
	Eventually(f.t, func() error {
		if sends, deletes := progress(); min(sends-sendsBefore, deletes-deletesBefore) < count {
			return fmt.Errorf("only %d sends and %d deletes were answered", sends-sendsBefore, deletes-deletesBefore)
		}
		return nil
	})
}

// Finish stops the senders, and returns what clients saw until the queue was empty.
func (f *FIFOTraffic) Finish() *FIFOHistory {
	f.t.Helper()
	f.stopSending()
	f.senders.Wait()
	Eventually(f.t, func() error {
		var reply struct{ Attributes map[string]string }
		f.call(f.clients[0], "GetQueueAttributes", map[string]any{"AttributeNames": []string{"All"}}, &reply)
		if a := reply.Attributes; a["ApproximateNumberOfMessages"] != "0" || a["ApproximateNumberOfMessagesNotVisible"] != "0" {
			return fmt.Errorf("the FIFO queue is not empty: %v", a)
		}
		return nil
	})
	f.stopWorking()
	f.workers.Wait()
	jobs := map[Job]bool{}
	for _, s := range f.history.Sends {
		jobs[s.Job] = true
	}
	repeats := len(f.history.Sends) - len(jobs)
	f.t.Logf("the FIFO queue had %d jobs, %d repeats and %d receives", len(jobs), repeats, len(f.history.Receives))
	if repeats == 0 {
		f.t.Error("no job was sent to the FIFO queue again, so its window was not tried")
	}
	return &f.history
}
