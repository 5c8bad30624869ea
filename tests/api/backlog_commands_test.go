package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestCommandsFindMoveAndDeleteMessages(t *testing.T) {
	admin, c := harness.Operated(t)
	queue, target := c.Queue(), c.Queue()
	admin.Run("publish --header customer=17 --header url=http://a,b --message-id m", queue, "found")
	c.Send(queue, "red 1", "blue", "red 2", "green", "last")
	c.WantReady(queue, 6)
	for _, filter := range []string{"--header customer=17 --header url=http://a,b", "--header customer:17", "--message-id m --newer-than 1h"} {
		harness.Equal(t, filter, admin.Column("payload", "peek "+filter, queue), []string{"found"})
	}
	harness.Equal(t, "old ones", admin.Column("payload", "peek --older-than 1h", queue), nil)

	admin.WantShown("Would move 2. Nothing was changed.", "move --contains red --dry-run --to", target, queue)
	admin.WantShown("Moved 2.", "move --contains red --to", target, queue)
	admin.WantShown(`"moved": 1`, "move --all --limit 1 --json --to-exchange amq.default --to-key", target, queue)
	admin.WantShown("Deleted 1.", "delete", queue, admin.Column("id", "peek --contains green", queue)[0])
	admin.WantFailure("absent", "move --all --to absent", queue)
	for flags, mention := range map[string]string{
		"":                       "--all",
		"--all --contains blue":  "only one of",
		"--contains=":            "--contains is empty",
		"--header customer":      "NAME=VALUE",
		"--older-than 0s":        "above zero",
		"--all --state sleeping": "state",
		"--all --vhost absent":   "absent",
	} {
		admin.WantFailure(mention, "delete "+flags, queue)
	}
	c.WantQueue(queue, "blue", "last")
	c.WantQueue(target, "red 1", "red 2", "found")
}

func TestCommandsShowEachStateAndHurryARetry(t *testing.T) {
	admin, c := harness.Operated(t)
	admin.Run("queues declare jobs --arg x-delayed-retry-type=all --arg x-delayed-retry-min=3600000")
	c.Send("jobs", "failed", "taken")
	harness.Must(t, c.MustGet("jobs").Nack(false, true))
	c.MustGet("jobs")
	admin.WantShown("DUE LAST-ERROR", "peek jobs --state retrying")
	harness.Equal(t, "retrying", admin.Column("payload", "peek jobs --state retrying"), []string{"failed"})
	admin.WantShown("get of guest on ", "peek jobs --state unacked")
	admin.WantShown("Retried 1.", "retry jobs --all")
	harness.Equal(t, "ready", admin.Column("payload", "peek jobs"), []string{"failed"})

	admin.Run("queues declare events --type stream")
	for _, body := range []string{"zero", "one"} {
		admin.Run("publish events", body)
	}
	admin.WantShown("BODY\n0 1 ", "peek events --offset 1")
	harness.Equal(t, "since a time", admin.Column("payload", "peek events --since 2020-01-01T00:00:00+01:00"), []string{"zero", "one"})
}

func TestATaskIsCancelledByAnInterruptOrByItsID(t *testing.T) {
	const count = 200
	admin, c := harness.Operated(t)
	queue, target := c.Queue(), c.Queue()
	c.Send(queue, slices.Repeat([]string{"job"}, count)...)
	c.WantReady(queue, count)
	wantStates := func(want ...string) {
		harness.Eventually(t, func() error {
			if got := admin.Column("state", "tasks"); !slices.Equal(got, want) {
				return fmt.Errorf("the tasks are %q, want %q", got, want)
			}
			return nil
		})
	}
	ctx, stop := context.WithTimeout(t.Context(), harness.Patience)
	defer stop()
	move, err := harness.Command(ctx, []string{"move", queue, "--all", "--rate", "1", "--to", target}, admin.Env...)
	harness.Must(t, err)
	var stdout, stderr strings.Builder
	move.Stdout, move.Stderr = &stdout, &stderr
	harness.Must(t, move.Start())
	wantStates("running")
	harness.Must(t, move.Process.Signal(os.Interrupt))
	if err := move.Wait(); err == nil || !strings.Contains(stderr.String(), "cancelled") {
		t.Fatalf("the move ended with %v and %q", err, &stderr)
	}
	wantStates("cancelled")
	var moved int
	harness.Must(t, harness.ErrOf(fmt.Sscanf(stdout.String(), "Moved %d.", &moved)))
	c.WantReady(target, moved)
	c.WantReady(queue, count-moved)

	started := admin.Run("delete --all --rate 1 --background", queue)
	admin.WantShown("delete "+queue+" guest running", "tasks")
	admin.Run("tasks cancel", strings.TrimSuffix(strings.TrimPrefix(started, "Started task "), ".\n"))
	wantStates("cancelled", "cancelled")
}

// pretend returns a console for a server that answers the given requests, has an empty vhost, and knows no other route.
func pretend(t *testing.T, answers map[string]string) harness.Console {
	harness.OnlyCairnMQ(t, "this test runs the cairnmq binary")
	t.Parallel()
	answers["GET /api/queues//"] = `{"items": []}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, known := answers[r.Method+" "+r.URL.Path]; known {
			_, _ = w.Write([]byte(answer))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return harness.ConsoleAt(t, server.URL)
}

func TestAnOlderBrokerIsAskedNothingThatItWouldMisread(t *testing.T) {
	admin := pretend(t, map[string]string{"POST /api/queues///q/replay": `{"replayed": 9}`})
	for _, line := range []string{
		"publish q body --name job --cron @daily", "scheduled cancel --message-id m --routing-key q", "peek q --contains x", "replay q --dry-run",
	} {
		admin.WantFailure("too old", line)
	}
	admin.WantShown("Replayed 9.", "replay q --reason expired")
}

func TestCommandsSayHowATaskWentWrong(t *testing.T) {
	admin := pretend(t, map[string]string{
		"GET /api/tasks//":                        `[]`,
		"POST /api/queues///lost/messages/delete": `{"id": "1", "state": "running", "done": 7}`,
		"POST /api/queues///bad/messages/delete":  `{"id": "2", "state": "running"}`,
		"GET /api/tasks///2": `{"id": "2", "state": "failed", "error": "'\u001b[2J' is gone",
			"skipped": 1, "skipped_because": [{"count": 1, "text": "'\u001b[1J' is full"}]}`,
	})
	admin.WantFailure("restart or a change of leader, having deleted at least 7", "delete lost --all")
	admin.WantFailure(`'\x1b[2J' is gone`, "delete bad --all")
	admin.WantFailure(`skipped 1: '\x1b[1J' is full`, "delete bad --all")
}
