package schedule

import (
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// FuzzParse checks that an accepted due time is from now to ten years on, and that an id is read as it is written.
func FuzzParse(f *testing.F) {
	f.Add("\x01aS\x00\x00\x00\x031e3\x01bT\x00\x00\x00\x00\x77\x00\x00\x00\x01cl\xff\x00\x00\x00\x00\x00\x00\x00")
	f.Add("18f4be7f6d1c2a310000000000000007")
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	f.Fuzz(func(t *testing.T, data string) {
		if id, err := ParseID(data); err == nil && !strings.EqualFold(id.String(), data) {
			t.Fatalf("%q was read as %v", data, id)
		}
		headers, _ := message.ParseTable([]byte(data))
		for _, value := range headers.All() {
			for _, given := range [][2]message.Value{{0: value}, {1: value}} {
				if due, err := Due(given[0], given[1], now); err == nil && (due < now || due > now+maxDelay) {
					t.Fatalf("%v is due at %d", given, due)
				}
			}
		}
	})
}
