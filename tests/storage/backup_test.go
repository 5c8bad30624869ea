package storage

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestABackupUnderLoadRestoresToOneMoment(t *testing.T) {
	b := harness.Private(t)
	c, console, file := b.Connect(t), b.Console(t), filepath.Join(t.TempDir(), "broker.backup")
	for _, queue := range []string{"a", "b"} {
		c.Must(c.DeclareQueue(queue, harness.Traits{}))
		c.Bind(queue, "amq.fanout", "")
	}
	c.MustPublish("", "a", harness.Headed("later", amqp.Table{"x-deliver-in": harness.HourMillis}))
	const before = 20
	var load sync.WaitGroup
	publisher, done := c.NewConnection(), make(chan struct{})
	load.Go(func() {
		for n := 0; publisher.Post("amq.fanout", "", harness.Persistent(strconv.Itoa(n))) == nil && n < 5000; n++ {
			select {
			case <-done:
				return
			default:
			}
		}
	})
	harness.Eventually(t, func() error {
		if ready := c.Inspect("a").Messages; ready < before {
			return fmt.Errorf("%d are ready", ready)
		}
		return nil
	})
	console.Run("backup", file)
	close(done)
	load.Wait()

	console.WantFailure("is not empty", "restore --data-dir", b.DataDir, file)
	b.Stop(t, syscall.SIGKILL)
	b.DataDir = filepath.Join(t.TempDir(), "restored")
	whole, err := os.ReadFile(file)
	harness.Must(t, err)
	console.Reading(string(whole[:len(whole)-40])).WantFailure("cut short", "restore - --data-dir", b.DataDir)
	console.Reading("{}\n").WantFailure("not a CairnMQ backup", "restore - --data-dir", b.DataDir)
	console.Run("restore --data-dir", b.DataDir, file)

	b.Start(t)
	c = b.Connect(t)
	count := c.Inspect("a").Messages
	harness.Equal(t, "enough messages", count >= before, true)
	harness.Equal(t, "messages in b", c.Inspect("b").Messages, count)
	consumer := c.ConsumeNoAck("b")
	for n := range count {
		consumer.Want(strconv.Itoa(n))
	}
	harness.Equal(t, "scheduled", b.Console(t).Column("payload", "scheduled"), []string{"later"})
}
