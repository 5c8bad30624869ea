package tests

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// smallDisk mounts a file system. It returns the names there of a data folder, and of a file that is not the broker's.
func smallDisk(t *testing.T, size string) (dataDir, other string) {
	t.Helper()
	disk := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", disk).CombinedOutput(); err != nil {
		t.Skipf("this needs the right to mount a tmpfs: %v: %s", err, output)
	}
	t.Cleanup(func() { must(t, exec.Command("umount", disk).Run()) })
	return filepath.Join(disk, "data"), filepath.Join(disk, "other")
}

// onSmallDisk is unstarted, with the data folder on a smallDisk.
func onSmallDisk(t *testing.T, size string, flags ...string) (b *broker, other string) {
	t.Helper()
	dataDir, other := smallDisk(t, size)
	b = unstarted(t, append(flags, "--memory-limit", "128MiB")...)
	b.dataDir = dataDir
	return b, other
}

// fillUp writes to a file until the disk has no more room.
func fillUp(t *testing.T, name string) {
	file, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(t, err)
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	must(t, file.Close())
}

func (b *broker) wantAlarms(t *testing.T, status int) {
	t.Helper()
	eventually(t, func() error {
		if got, body := b.request(t, http.MethodGet, "/api/health/checks/alarms", "guest", "guest"); got != status {
			return fmt.Errorf("the check of alarms answers %d %s", got, body)
		}
		return nil
	})
}

func TestLowDiskBlocksPublishersAndNotConsumers(t *testing.T) {
	b, other := onSmallDisk(t, "128m", "--disk-free-limit", "48MiB")
	b.start(t)
	publisher := b.connect(t)
	publisher.must(publisher.declareQueue("q", traits{}))
	publisher.send("q", "before")
	blocks := publisher.conn.NotifyBlocked(make(chan amqp.Blocking, 2))

	must(t, os.WriteFile(other, make([]byte, 56<<20), 0o600))
	b.wantAlarms(t, http.StatusServiceUnavailable)
	confirm, err := publisher.PublishWithDeferredConfirm("", "q", false, false, persistent("after"))
	must(t, err)
	equal(t, "notice", receive(t, blocks), amqp.Blocking{Active: true, Reason: "low on disk"})
	consumer := b.connect(t)
	consumer.wantQueue("q", "before")

	must(t, os.Remove(other))
	equal(t, "notice", receive(t, blocks), amqp.Blocking{})
	publisher.wantConfirmed(confirm)
	consumer.wantQueue("q", "after")
}

func TestAFollowersLowDiskBlocksPublishersAndItsFullDiskEndsOnlyIt(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out this test, which keeps three nodes at their memory limit")
	}
	dataDir, other := smallDisk(t, "256m")
	c := plannedCluster(t, "--memory-limit", "128MiB", "--disk-free-limit", "48MiB")
	leader, small := c.nodes[0], c.nodes[2]
	small.dataDir = dataDir
	c.start(c.nodes...)
	c.awaitWhole()
	admin := leader.console(t)
	admin.run("cluster transfer a")
	admin.run("queues declare q")

	must(t, os.WriteFile(other, make([]byte, 184<<20), 0o600))
	leader.wantAlarms(t, http.StatusServiceUnavailable)
	admin.wantFailure("low on disk", "publish q refused")
	admin.wantShown("voter low on disk", "cluster status")
	admin.wantShown("Disk of c low", "status")
	leader.wantSeries(t, `cairnmq_cluster_node_disk_alarm{node="a"} 0`, `cairnmq_cluster_node_disk_alarm{node="c"} 1`)
	must(t, os.Remove(other))
	leader.wantAlarms(t, http.StatusOK)

	// What it missed is more than it has room for.
	c.kill(small)
	client := leader.connect(t)
	for i := range 40 {
		client.send("q", string(noise(i, 1<<20)))
	}
	fillUp(t, other)
	// It ends with a stack trace if Pebble was changing logs, which wantEnd does not allow.
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	serve, err := command(ctx, c.args(small))
	must(t, err)
	if log, err := serve.CombinedOutput(); err == nil || ctx.Err() != nil || !strings.Contains(string(log), "no space left on device") {
		t.Fatalf("the node ended with %v:\n%s", err, log)
	}
	leader.wantAlarms(t, http.StatusOK)
	admin.run("publish q accepted")
	must(t, os.Remove(other))
	c.start(small)
	c.wantSameStores()
}

func TestAFullDiskLosesNothingConfirmedAndARestartDrains(t *testing.T) {
	const size = 64 << 10
	b, other := onSmallDisk(t, "128m", "--disk-free-limit", "1")
	b.start(t)
	c := b.connect(t)
	c.must(c.declareQueue("q", traits{}))
	confirmed := 0
	for ; ; confirmed++ {
		if confirmed == 600 {
			fillUp(t, other)
		}
		confirm, err := c.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: noise(confirmed, size)})
		if err != nil {
			break
		}
		// The broker fails at its next write, or blocks the publisher first.
		eventually(t, func() error {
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
	_ = b.process.end(syscall.SIGKILL) // it may have exited
	b.process = nil
	fillUp(t, other)

	b.start(t)
	b.wantLogged(t, "deleting the ballast")
	c = b.connect(t)
	c.prefetch(50)
	deliveries, err := c.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	for i := range confirmed {
		d := receive(t, deliveries)
		equal(t, fmt.Sprint("message ", i), string(d.Body) == string(noise(i, size)), true)
		must(t, d.Ack(false))
	}
}

// alarmStatus returns 0 if the broker does not answer.
func alarmStatus(b *broker) int {
	response, err := http.Get("http://guest:guest@" + b.process.addresses["http"] + "/api/health/checks/alarms")
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

func TestACopiedFolderGetsANewBallastAndAStartWithoutOneEnds(t *testing.T) {
	const size, count = 64 << 10, 30
	b, other := onSmallDisk(t, "128m", "--disk-free-limit", "1")
	// This is all that a copy has of it.
	emptyBallast := func() { must(t, os.WriteFile(filepath.Join(b.dataDir, "ballast"), nil, 0o600)) }
	must(t, os.Mkdir(b.dataDir, 0o700))
	emptyBallast()
	b.start(t)
	c := b.connect(t)
	c.must(c.declareQueue("q", traits{}))
	for i := range count {
		c.send("q", string(noise(i, size)))
	}
	b.stop(t, syscall.SIGKILL)
	fillUp(t, other)
	b.start(t)
	c = b.connect(t)
	for i := range count {
		d, _, err := c.Get("q", false)
		must(t, err)
		equal(t, fmt.Sprint("message ", i), string(d.Body) == string(noise(i, size)), true)
	}

	must(t, os.Remove(other))
	b.wantAlarms(t, http.StatusOK)
	c.send("q", string(noise(0, size)))
	b.stop(t, syscall.SIGKILL)
	emptyBallast()
	fillUp(t, other)
	wantNoStart(t, b.serveArgs(), "no space left on device")
}
