package store

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func TestChunksArePackedWhileThatPays(t *testing.T) {
	const perPhase, size = 6400, 1000
	fs, random := vfs.NewMem(), rand.NewChaCha8([32]byte{})
	s, _ := open(t, fs)
	l := s.NewLane(Series{1, 0}, true, nobody)
	var bodies []string
	for _, phase := range []struct {
		isText      bool
		perCommit   int
		least, most float64
	}{{true, 50, 0, 0.1}, {true, 800, 0, 0.1}, {false, 800, 1, 1.05}, {false, 50, 1, 1.05}, {true, 50, 0, 0.7}} {
		from := l.End()
		for n := range perPhase {
			body := fmt.Appendf(nil, "%*d", size, n)
			if !phase.isText {
				_, _ = random.Read(body)
			}
			bodies = append(bodies, string(body))
			s.gated(func() {
				l.Append(Entry{Message: message.New("", "", message.Properties{}.WithPersistence(), string(body)), Deadline: Never}, 0)
				l.Tidy()
			})
			if (n+1)%phase.perCommit == 0 {
				must(t, s.Sync())
			}
		}
		stored := 0
		must(t, s.db.Scan(l.series.key(kindChunk, from), l.series.key(kindChunk, l.End()), func(_, value []byte) error {
			stored += len(value)
			return nil
		}))
		if share := float64(stored) / (perPhase * size); share < phase.least || share > phase.most {
			t.Errorf("%+v: the chunks take %.2f of their bodies", phase, share)
		}
	}
	must(t, s.Close())

	s, recovered := open(t, fs)
	l = recovered.ClaimLanes(1, nobody)[0]
	for n, want := range bodies {
		m, ref := takeNext(t, l)
		if m.Body() != want {
			t.Fatalf("message %d has changed", n)
		}
		s.gated(func() { l.Settle(ref) })
	}
}

func TestAPackedChunkThatClaimsTooMuchIsMalformed(t *testing.T) {
	for _, value := range [][]byte{{packedChunk}, appendNumbers([]byte{packedChunk}, 1<<31), appendNumbers([]byte{packedChunk}, 100, 0)} {
		if _, err := unpackChunk(value, nil); err == nil {
			t.Errorf("% x was taken for a chunk", value)
		}
	}
}
