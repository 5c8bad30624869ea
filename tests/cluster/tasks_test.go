package cluster

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestATaskEndsWithItsLeadersOfficeAndLosesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out this test, which starts a cluster")
	}
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	successor := c.Others(leader)[0]
	console := successor.Console(t)
	console.Run("queues declare from")
	console.Run("queues declare to")
	var bodies []string
	for n := range 300 {
		bodies = append(bodies, strconv.Itoa(n))
	}
	before := successor.Connect(t)
	before.Send("from", bodies...)
	// The task waits a second after each message, so the test ends long before it could.
	console.Run("move from --all --to to --rate 1 --background")
	harness.Eventually(t, func() error {
		if before.Inspect("to").Messages == 0 {
			return errors.New("nothing has been moved")
		}
		return nil
	})
	successor.WantSeries(t, "cairnmq_tasks_running 1", `cairnmq_tasks_ended_total{state="failed"} 0`)

	console.Run("cluster transfer", successor.Name)
	harness.Eventually(t, func() error {
		if _, body, err := successor.Fetch("/api/tasks/%2F"); err != nil || strings.TrimSpace(body) != "[]" {
			return fmt.Errorf("the tasks are %s, with the error %w", body, err)
		}
		return nil
	})
	console.Run("move from --all --to to")
	client := successor.Connect(t)
	client.WantQueue("from")
	harness.Equal(t, "moved", harness.Bodies(client.Drain("to")), bodies)
}
