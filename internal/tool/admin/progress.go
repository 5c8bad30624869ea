package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

// progressInterval is the time between reports of progress, and before the first.
const progressInterval = 2 * time.Second

// await sends a request that may take long, and says now and then what status returns.
func (c *Console) await(ctx context.Context, r request, status func(context.Context) string) ([]byte, http.Header, error) {
	var reporter sync.WaitGroup
	defer reporter.Wait()
	waiting, done := context.WithCancel(ctx)
	defer done()
	start := time.Now()
	reporter.Go(func() {
		for {
			select {
			case <-waiting.Done():
				return
			case <-time.After(progressInterval):
			}
			if text := status(waiting); waiting.Err() == nil {
				c.note("%s (%v)", text, seconds(time.Since(start)))
			}
		}
	})
	return c.send(ctx, r)
}

func doing(what string) func(context.Context) string {
	return func(context.Context) string { return what }
}

// change sends a request whose answer says nothing, and then what was done.
func (c *Console) change(ctx context.Context, r request, format string, args ...any) error {
	_, header, err := c.await(ctx, r, doing("Waiting for the broker"))
	if err != nil {
		return err
	}
	c.passOnWarnings(header)
	return c.say(format, args...)
}

// counting says now and then how far a listing has come.
func (c *Console) counting(listing pages) pages {
	return func(yield func([]json.RawMessage, error) bool) {
		count, shownAt := 0, time.Now()
		for page, err := range listing {
			count += len(page)
			if time.Since(shownAt) >= progressInterval {
				c.note("Fetched %d", count)
				shownAt = time.Now()
			}
			if !yield(page, err) {
				return
			}
		}
	}
}
