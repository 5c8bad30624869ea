package api

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// laterYear is far enough ahead that nothing falls due, and within the longest delay.
var laterYear = strconv.Itoa(time.Now().Year() + 2)

func ahead(text string) string { return strings.ReplaceAll(text, "YEAR", laterYear) }

func TestCommandsMoveAndCancelAReminderByItsName(t *testing.T) {
	admin, c := harness.Operated(t)
	queue, other := c.Queue(), c.Queue()
	admin.Run("publish --name cart --delay 1h", queue, "first")
	admin.WantShown(ahead("due at YEAR-01-01T08:00:00.000Z"), ahead("publish --name cart --at YEAR-01-01T09:00:00+01:00"), queue, "moved")
	admin.WantShown("Kept ", "publish --name cart --keep --delay 1m", queue, "dropped")
	admin.Run("publish --name cart --delay 1h", other, "other")
	harness.Equal(t, "waiting", admin.Column("payload", "scheduled --name cart"), []string{"other", "moved"})
	admin.WantShown("Scheduled 1 for it", "queues show", queue)
	admin.WantShown(" 1 0s\n", "queues --name", queue)

	admin.WantFailure("more than one", "scheduled reschedule --name cart --delay 1h")
	admin.WantShown(ahead("Rescheduled 'cart' for YEAR-01-01T00:00:00.000Z."), ahead("scheduled reschedule --name cart --at YEAR-01-01T00:00:00Z --routing-key"), other)
	admin.WantFailure("400", "scheduled pause --routing-key", other)
	admin.WantFailure("--message-id is empty", "scheduled cancel --exchange amq.default --message-id", "")
	admin.WantFailure("--name is empty", "scheduled cancel --no-recurring --name", "")
	admin.WantShown("Cancelled 1.", "scheduled cancel --name cart --routing-key", other)
	admin.WantShown("Released 'cart'.", "scheduled release --name cart")
	c.WantQueue(queue, "moved")
	c.WantQueue(other)
}

func TestCommandsSteerASeries(t *testing.T) {
	const name, spelt = "sales\x1b[2J", `sales\x1b[2J`
	admin, c := harness.Operated(t)
	queue := c.Queue()
	admin.Run(ahead("publish --at YEAR-01-01T00:00:00Z --zone Europe/Berlin --until YEAR-01-03T00:00:00Z --missed skip --cron"), "30 2 * * *", "--name", name, queue, "report")
	admin.Run("publish --delay 1h", queue, "once")
	admin.WantShown(spelt+" At 02:30 every day (Europe/Berlin)", "scheduled --recurring")
	harness.Equal(t, "not recurring", admin.Column("payload", "scheduled --no-recurring"), []string{"once"})
	admin.WantShown(ahead("Missed runs skip\nRuns 0, 0 with no route\nNext run YEAR-01-01T01:30:00.000Z\nNext run YEAR-01-02T01:30:00.000Z\n"), "scheduled show --name", name)

	admin.WantShown("Paused '"+spelt+"'.\n", "scheduled pause --name", name)
	admin.WantShown("paused: operator", "scheduled")
	admin.WantShown("Paused until it is resumed", "scheduled show --recurring")
	admin.WantShown(ahead("due at YEAR-01-01T01:30:00.000Z."), "scheduled resume", admin.Column("id", "scheduled --recurring")[0])
	admin.WantShown("Ran '"+spelt+"' once.", "scheduled run --name", name)
	c.WantQueue(queue, "report")
	harness.Equal(t, "the next run", admin.Column("due_at", "scheduled --recurring"), []string{ahead("YEAR-01-01T01:30:00.000Z")})
	admin.WantShown(`"cancelled": 1`, "scheduled cancel --recurring --json")
	admin.WantFailure("no scheduled message matches", "scheduled run --name", name)
}

func TestPublishCommandSaysWhatIsWrongWithASchedule(t *testing.T) {
	admin, c := harness.Operated(t)
	queue := c.Queue()
	for flags, mention := range map[string]string{
		"--cron @daily":                               "need a --name",
		"--name= --delay 1h":                          "--name is empty",
		"--name job --cron @sometimes":                "x-schedule-cron",
		"--name job --every 0s":                       "x-schedule-every",
		"--at tomorrow":                               "--at: expected a time",
		ahead("--delay 1h --at YEAR-01-01T00:00:00Z"): "not both",
	} {
		admin.WantFailure(mention, "publish", append(strings.Fields(flags), queue, "refused")...)
	}
	c.WantQueue(queue)
}
