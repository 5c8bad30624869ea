package storage

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// fillUp writes to a file until the disk has no more room.
func fillUp(t *testing.T, name string) {
	file, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	harness.Must(t, err)
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	harness.Must(t, file.Close())
}

func TestLowDiskBlocksPublishersAndNotConsumers(t *testing.T) {
	b, other := harness.OnSmallDisk(t, "128m", "--disk-free-limit", "48MiB")
	b.Start(t)
	publisher := b.Connect(t)
	publisher.Must(publisher.DeclareQueue("q", harness.Traits{}))
	publisher.Send("q", "before")
	blocks := publisher.Conn.NotifyBlocked(make(chan amqp.Blocking, 2))

	harness.Must(t, os.WriteFile(other, make([]byte, 56<<20), 0o600))
	b.WantAlarms(t, http.StatusServiceUnavailable)
	confirm, err := publisher.PublishWithDeferredConfirm("", "q", false, false, harness.Persistent("after"))
	harness.Must(t, err)
	harness.Equal(t, "notice", harness.Receive(t, blocks), amqp.Blocking{Active: true, Reason: "low on disk"})
	consumer := b.Connect(t)
	consumer.WantQueue("q", "before")

	harness.Must(t, os.Remove(other))
	harness.Equal(t, "notice", harness.Receive(t, blocks), amqp.Blocking{})
	publisher.WantConfirmed(confirm)
	consumer.WantQueue("q", "after")
}

func TestAFollowersLowDiskBlocksPublishersAndItsFullDiskEndsOnlyIt(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out this test, which keeps three nodes at their memory limit")
	}
	dataDir, other := harness.SmallDisk(t, "256m")
	c := harness.PlannedCluster(t, "--memory-limit", "128MiB", "--disk-free-limit", "48MiB")
	leader, small := c.Nodes[0], c.Nodes[2]
	small.DataDir = dataDir
	c.Start(c.Nodes...)
	c.AwaitWhole()
	admin := leader.Console(t)
	admin.Run("cluster transfer a")
	admin.Run("queues declare q")

	harness.Must(t, os.WriteFile(other, make([]byte, 184<<20), 0o600))
	leader.WantAlarms(t, http.StatusServiceUnavailable)
	admin.WantFailure("low on disk", "publish q refused")
	admin.WantShown("voter low on disk", "cluster status")
	admin.WantShown("Disk of c low", "status")
	leader.WantSeries(t, `cairnmq_cluster_node_disk_alarm{node="a"} 0`, `cairnmq_cluster_node_disk_alarm{node="c"} 1`)
	harness.Must(t, os.Remove(other))
	leader.WantAlarms(t, http.StatusOK)

	// The entries that the follower missed need more room than its disk has.
	c.Kill(small)
	client := leader.Connect(t)
	for i := range 40 {
		client.Send("q", string(harness.Noise(i, 1<<20)))
	}
	fillUp(t, other)
	// It ends with a stack trace if Pebble was changing logs, which WantEnd does not allow.
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	serve, err := harness.Command(ctx, c.Args(small))
	harness.Must(t, err)
	if log, err := serve.CombinedOutput(); err == nil || ctx.Err() != nil || !strings.Contains(string(log), "no space left on device") {
		t.Fatalf("the node ended with %v:\n%s", err, log)
	}
	leader.WantAlarms(t, http.StatusOK)
	admin.Run("publish q accepted")
	harness.Must(t, os.Remove(other))
	c.Start(small)
	c.WantSameStores()
}

func TestAFullDiskLosesNothingConfirmedAndARestartDrains(t *testing.T) {
	const size = 64 << 10
	b, other := harness.OnSmallDisk(t, "128m", "--disk-free-limit", "1")
	b.Start(t)
	c := b.Connect(t)
	c.Must(c.DeclareQueue("q", harness.Traits{}))
	confirmed := 0
	for ; ; confirmed++ {
		if confirmed == 600 {
			fillUp(t, other)
		}
		confirm, err := c.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: harness.Noise(confirmed, size)})
		if err != nil {
			break
		}
		// The broker fails at its next write, or blocks the publisher first.
		harness.Eventually(t, func() error {
			select {
			case <-confirm.Done():
			default:
				if confirmed < 600 {
					<-confirm.Done()
				} else if status := alarmStatus(b); status == http.StatusOK {
					return fmt.Errorf("message %d is neither confirmed nor blocked", confirmed)
				}
			}
			return nil
		})
		if !confirm.Acked() {
			break
		}
	}
	_ = b.Process.End(syscall.SIGKILL) // it may have exited
	b.Process = nil
	fillUp(t, other)

	b.Start(t)
	b.WantLogged(t, "deleting the ballast")
	c = b.Connect(t)
	c.Prefetch(50)
	deliveries, err := c.Consume("q", "", false, false, false, false, nil)
	harness.Must(t, err)
	for i := range confirmed {
		d := harness.Receive(t, deliveries)
		harness.Equal(t, fmt.Sprint("message ", i), string(d.Body) == string(harness.Noise(i, size)), true)
		harness.Must(t, d.Ack(false))
	}
}

// alarmStatus returns 0 if the broker does not answer.
func alarmStatus(b *harness.Broker) int {
	response, err := http.Get("http://guest:guest@" + b.Process.Addresses["http"] + "/api/health/checks/alarms")
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

func TestACopiedFolderGetsANewBallastAndAStartWithoutOneEnds(t *testing.T) {
	const size, count = 64 << 10, 30
	b, other := harness.OnSmallDisk(t, "128m", "--disk-free-limit", "1")
	// A copy of the folder has the ballast's name and size, but not its reserved blocks.
	emptyBallast := func() { harness.Must(t, os.WriteFile(filepath.Join(b.DataDir, "ballast"), nil, 0o600)) }
	harness.Must(t, os.Mkdir(b.DataDir, 0o700))
	emptyBallast()
	b.Start(t)
	c := b.Connect(t)
	c.Must(c.DeclareQueue("q", harness.Traits{}))
	for i := range count {
		c.Send("q", string(harness.Noise(i, size)))
	}
	b.Stop(t, syscall.SIGKILL)
	fillUp(t, other)
	b.Start(t)
	c = b.Connect(t)
	for i := range count {
		d, _, err := c.Get("q", false)
		harness.Must(t, err)
		harness.Equal(t, fmt.Sprint("message ", i), string(d.Body) == string(harness.Noise(i, size)), true)
	}

	harness.Must(t, os.Remove(other))
	b.WantAlarms(t, http.StatusOK)
	c.Send("q", string(harness.Noise(0, size)))
	b.Stop(t, syscall.SIGKILL)
	emptyBallast()
	fillUp(t, other)
	wantNoStart(t, b.ServeArgs(), "no space left on device")
}
