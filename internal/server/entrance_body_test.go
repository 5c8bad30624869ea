package server

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/front"
)

func TestABodyIsSentAgainWholeOrNotAtAll(t *testing.T) {
	for _, row := range []struct {
		size, read int
		isWhole    bool
	}{{100, 40, true}, {100, 100, true}, {maxReplayed + 1, 0, true}, {maxReplayed + 1, 1, false}} {
		text := strings.Repeat("0123456789", row.size)[:row.size]
		r, body := &http.Request{ContentLength: int64(row.size)}, &replayableBody{rest: strings.NewReader(text)}
		memory, _ := (&front.Calls{Share: &budget.Share{}}).Begin(false)
		if err := body.keepIfSmall(r.ContentLength, memory); err != nil {
			t.Fatal(err)
		}
		_, _ = io.ReadFull(body.attach(r).Body, make([]byte, row.read))
		isWhole := body.abandon()
		if again, _ := io.ReadAll(body.attach(r).Body); isWhole != row.isWhole || isWhole && string(again) != text {
			t.Errorf("%+v: it is whole: %t, and has %d bytes", row, isWhole, len(again))
		}
	}
}
