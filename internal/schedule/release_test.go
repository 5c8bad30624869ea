package schedule

import (
	"errors"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// oneAtATime releases a single message of each slice, and meanwhile calls a function.
type oneAtATime struct {
	store     *store.Store
	meanwhile func()
}

func (r *oneAtATime) Enter() int64 {
	r.store.Gate.RLock()
	return now
}

func (r *oneAtATime) Leave()               { r.store.Gate.RUnlock() }
func (*oneAtATime) Prepare(Waiting)        {}
func (*oneAtATime) Run(Waiting) bool       { return false }
func (r *oneAtATime) Release(Waiting) bool { r.meanwhile(); return false }

func TestAReaderFindsWhatASliceIsAboutToGiveBack(t *testing.T) {
	s, _, err := store.Open(store.Options{Dir: "data", FS: store.NewMemoryFS(), MemTableSize: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	schedule := New(s, s.NewID(), nil, store.WaiterFunc(func() {}))
	s.Gate.RLock()
	schedule.Add(message.New("", "q", message.Properties{}, "released"), "", false, now)
	second := schedule.Add(message.New("", "q", message.Properties{}, "given back"), "", false, now)
	s.Gate.RUnlock()
	syncErr := s.Sync()

	var found bool
	var scanErr error
	_, err = schedule.ReleaseDue(&oneAtATime{s, func() {
		reader := schedule.Open()
		defer reader.Close()
		scanErr = reader.Scan(ID{}, Index{}, func(w Waiting) bool {
			found = w.ID == second
			return !found
		})
	}})
	if err := errors.Join(syncErr, err, scanErr, s.Close()); err != nil || !found {
		t.Errorf("found: %t; %v", found, err)
	}
}
