package harness

import (
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	paho311 "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	noDescriptors = "file descriptors"
	// Crowd is more sockets than any broker here has descriptors for.
	Crowd = 300
)

// Fill connects many MQTT clients, and returns those that got in. Each of the others must be told why.
func (b *Broker) Fill(t *testing.T, count int) (admitted []MQTTWire) {
	t.Helper()
	for i := range count {
		w := b.MQTTWire(t, PlainConnect[5])
		answer := w.Next()
		if strings.HasPrefix(answer, ConnAccepted) {
			admitted = append(admitted, w)
			continue
		}
		Must(t, w.Conn.Close())
		if !strings.Contains(answer, noDescriptors) {
			t.Fatalf("client %d got %q, want a refusal with the reason", i, answer)
		}
	}
	return admitted
}

// WantOnlyManagement checks a broker whose clients have used up their descriptors: it must refuse
// more clients, and still answer its operator.
func (b *Broker) WantOnlyManagement(t *testing.T) {
	t.Helper()
	if _, err := amqp.Dial(b.URL); err == nil || !strings.Contains(err.Error(), noDescriptors) {
		t.Errorf("an AMQP client got %v, want a refusal with the reason", err)
	}
	b.Curl(t).WantRefused("unavailable", noDescriptors, "Receive", `{"queue": "any"}`)
	socket, err := paho311.NewWebsocket("ws://"+b.Process.Addresses["http"]+"/ws", nil, Patience, nil, nil)
	Must(t, err)
	Must(t, ErrOf(io.WriteString(socket, PlainConnect[5])))
	if answer, _ := io.ReadAll(socket); !strings.Contains(string(answer), noDescriptors) {
		t.Errorf("a client over WebSocket got %q", answer)
	}
	_ = socket.Close()
	b.Console(t).Run("backup " + filepath.Join(t.TempDir(), "backup"))
}

// CarryABacklog stores large messages and reads them again. From about a hundred on, the store needs new files for that.
func (c *Client) CarryABacklog(messages int) {
	c.T.Helper()
	const size = 64 << 10
	queue := c.Queue()
	for i := range messages {
		c.Send(queue, string(Noise(i, size)))
	}
	for i := range messages {
		Equal(c.T, "message", c.MustGet(queue).Body, Noise(i, size))
	}
}

// SmallDisk mounts a file system. It returns the names there of a data folder, and of a file that is not the broker's.
func SmallDisk(t *testing.T, size string) (dataDir, other string) {
	t.Helper()
	disk := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", disk).CombinedOutput(); err != nil {
		t.Skipf("this needs the right to mount a tmpfs: %v: %s", err, output)
	}
	t.Cleanup(func() { Must(t, exec.Command("umount", disk).Run()) })
	return filepath.Join(disk, "data"), filepath.Join(disk, "other")
}

// OnSmallDisk is Unstarted, with the data folder on a SmallDisk.
func OnSmallDisk(t *testing.T, size string, flags ...string) (b *Broker, other string) {
	t.Helper()
	dataDir, other := SmallDisk(t, size)
	b = Unstarted(t, append(flags, "--memory-limit", "128MiB")...)
	b.DataDir = dataDir
	return b, other
}
