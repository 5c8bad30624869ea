package sharding

import (
	"context"
	"encoding/json"
	"io"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
)

// These are what the Keeper asks of a shard, and what one shard asks of another for it.
const (
	followCall   Call[broker.CatalogUpdate, uint64] = "follow"
	transferCall Call[string, struct{}]             = "transfer"
	receiveCall  Stream[broker.Placement]           = "receive"
	sendCall     Stream[broker.Placement]           = "send"
	backupCall   Stream[struct{}]                   = "backup"
)

const progressPause = 200 * time.Millisecond

// copyProgress is each line of the answer to receiveCall. The last has one of the two last fields.
type copyProgress struct {
	Bytes   int64
	LastID  uint64
	Failure string
}

// NewService returns the calls that every shard answers for the Keeper. The caller may add others.
func NewService(b *broker.Broker, group *cluster.Group, p *Peers) Service {
	s := Service{}
	followCall.Serve(s, func(_ context.Context, u broker.CatalogUpdate) (uint64, error) { return b.Follow(u) })
	transferCall.Serve(s, func(_ context.Context, node string) (struct{}, error) { return struct{}{}, group.Transfer(node) })
	sendCall.Serve(s, func(ctx context.Context, moving broker.Placement, answer *Answer) error {
		return b.Send(ctx, answer, moving)
	})
	backupCall.Serve(s, func(_ context.Context, _ struct{}, answer *Answer) error { return b.BackupPart(answer, answer.Flush) })
	receiveCall.Serve(s, func(ctx context.Context, moving broker.Placement, answer *Answer) error {
		return receive(ctx, b, p, moving, answer)
	})
	return s
}

// receive fetches a vhost straight from its source, and tells the Keeper how far that has come.
func receive(ctx context.Context, b *broker.Broker, p *Peers, moving broker.Placement, answer *Answer) error {
	var copied atomic.Int64
	ended := make(chan copyProgress, 1)
	go func() {
		lastID, err := b.Receive(ctx, moving, func() (io.ReadCloser, error) {
			extract, err := sendCall.Open(ctx, p, moving.Shard, moving)
			return countedBody{extract, &copied}, err
		})
		if err != nil {
			ended <- copyProgress{Failure: err.Error()}
		} else {
			ended <- copyProgress{Bytes: copied.Load(), LastID: lastID}
		}
	}()
	for lines := json.NewEncoder(answer); ; {
		select {
		case last := <-ended:
			return lines.Encode(last)
		case <-time.After(progressPause):
			_ = lines.Encode(copyProgress{Bytes: copied.Load()}) // if the Keeper has gone, the context ends the copy
			answer.Flush()
		}
	}
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}
