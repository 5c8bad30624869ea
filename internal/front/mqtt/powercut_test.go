package mqtt

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// slowDisk takes a moment to sync, so that a packet which does not wait for its commit overtakes it.
type slowDisk struct{ vfs.FS }

func newSlowDisk(disk *vfs.MemFS) slowDisk {
	return slowDisk{errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData {
			time.Sleep(time.Millisecond)
		}
		return nil
	}))}
}

// ReuseForWrite avoids that of MemFS, which can deadlock with a clone.
func (d slowDisk) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Remove(oldName); err != nil {
		return nil, err
	}
	return d.Create(newName, category)
}

// serveFrom starts a broker, and gives its subscribers some messages that take the places of any that were lost.
func serveFrom(t *testing.T, disk *vfs.MemFS, budget int64, fillers int) (address string, stop func()) {
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: newSlowDisk(disk), PagingBudget: budget, MemTableSize: 1 << 20}, Log: zerolog.Nop(), OfflineMessages: 1000,
	})
	must(t, err)
	session, err := b.Connect("guest", "/")
	must(t, err)
	for batch := session.NewBatch(); fillers > 0; fillers-- {
		_, err := batch.Publish(message.New(mqttsession.TopicExchange, "t", plainProperties[2], "filler"), false)
		batch.End()
		must(t, err)
	}
	return serve(t, b, socket.NewOutboxes(&b.Shares().Outboxes))
}

// serve listens for a broker's clients. Stopping closes the broker too.
func serve(t *testing.T, b *broker.Broker, outboxes *socket.Outboxes) (address string, stop func()) {
	s := NewServer(Options{
		Broker: b, MaxMessageSize: 1 << 20, MaxSessionExpiry: time.Hour, AnonymousUser: "guest", Outboxes: outboxes,
		Partials: &socket.Partials{Budget: 1 << 20, Share: &b.Shares().Partials}, Alarm: &alarm.Alarm{}, Log: zerolog.Nop(),
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go s.Serve(listener)
	return listener.Addr().String(), func() {
		must(t, listener.Close())
		s.Stop()
		must(t, b.Close())
	}
}

// exchange is one of the model's own publishes, until PUBCOMP.
type exchange struct {
	id       uint16
	number   int
	released bool
}

// model is a client of 3.1.1 that never forgets. It publishes numbers at QoS 2, and subscribes to them.
type model struct {
	t      *testing.T
	conn   net.Conn
	reader *bufio.Reader

	subscribed bool
	published  int
	open       []*exchange
	held       map[uint16]bool // the broker's ids, from PUBLISH to PUBREL
	received   []int
}

const modelMessages, modelWindow = 120, 5

func (m *model) write(encoded []byte) {
	_, err := m.conn.Write(encoded)
	must(m.t, err)
}

func (m *model) read() (packet.Header, []byte) {
	first, err := m.reader.ReadByte()
	if err != nil {
		m.t.Fatalf("%v, after receiving %v", err, m.received)
	}
	size, err := binary.ReadUvarint(m.reader)
	must(m.t, err)
	body := make([]byte, size)
	_, err = io.ReadFull(m.reader, body)
	must(m.t, err)
	return packet.Header{Type: packet.Type(first >> 4), Flags: first & 15}, body
}

func (m *model) connect(address string) {
	var err error
	m.conn, err = net.Dial("tcp", address)
	must(m.t, err)
	must(m.t, m.conn.SetDeadline(time.Now().Add(20*time.Second)))
	m.reader = bufio.NewReader(m.conn)
	m.write([]byte("\x10\x0d\x00\x04MQTT\x04\x00\x00\x00\x00\x01m"))
	if _, body := m.read(); body[1] != 0 || (body[0] == 1) != m.subscribed {
		m.t.Fatalf("CONNACK is %x", body)
	}
	if !m.subscribed {
		m.write([]byte("\x82\x06\x00\x01\x00\x01t\x02"))
		m.read()
		m.subscribed = true
	}
	for _, e := range m.open {
		m.send(e, true)
	}
}

func (m *model) answer(kind packet.Type, id uint16) {
	m.write(packet.AppendAck(nil, packet.V311, kind, id, packet.Success, nil))
}

func (m *model) send(e *exchange, again bool) {
	if e.released {
		m.answer(packet.TypePubRel, e.id)
		return
	}
	payload := strconv.Itoa(e.number)
	publish := packet.Outgoing{Topic: []byte("t"), QoS: 2, Dup: again, ID: e.id, PayloadSize: len(payload)}
	m.write(append(publish.AppendTo(nil), payload...))
}

func (m *model) find(id uint16) int {
	return slices.IndexFunc(m.open, func(e *exchange) bool { return e.id == id })
}

// step fills the window, using each id again as soon as it may, and handles one packet.
func (m *model) step() {
	for id := uint16(1); id <= modelWindow && m.published < modelMessages; id++ {
		if m.find(id) < 0 {
			m.open = append(m.open, &exchange{id: id, number: m.published})
			m.published++
			m.send(m.open[len(m.open)-1], false)
		}
	}
	header, body := m.read()
	if header.Type == packet.TypePublish {
		p, err := packet.DecodePublish(packet.V311, header.Flags, body)
		must(m.t, err)
		if number, err := strconv.Atoi(string(p.Payload)); err == nil && !m.held[p.ID] {
			m.received = append(m.received, number)
			if number != len(m.received)-1 || p.QoS != 2 {
				m.t.Fatalf("received %v, the last at QoS %d", m.received, p.QoS)
			}
		}
		m.held[p.ID] = true
		m.answer(packet.TypePubRec, p.ID)
		return
	}
	id, _, err := packet.DecodeAck(packet.V311, body)
	must(m.t, err)
	switch i := m.find(id); header.Type {
	case packet.TypePubRel:
		delete(m.held, id)
		m.answer(packet.TypePubComp, id)
	case packet.TypePubRec:
		m.open[i].released = true
		m.send(m.open[i], false)
	default:
		m.open = slices.Delete(m.open, i, i+1)
	}
}

func (m *model) finished() bool {
	return len(m.received) == modelMessages && len(m.open)+len(m.held) == 0
}

// The disk is copied after the last packet that the model has read, so nothing that it knows is from after the cut.
func TestQoS2IsExactlyOnceAcrossPowerCuts(t *testing.T) {
	for seed, budget := range []int64{32 << 20, 1, 32 << 20, 1} {
		t.Run(fmt.Sprint("seed ", seed, ", budget ", budget), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			m := &model{t: t, held: map[uint16]bool{}}
			for disk := vfs.NewCrashableMem(); !m.finished(); {
				address, stop := serveFrom(t, disk, budget, random.IntN(3))
				m.connect(address)
				for steps := 1 + random.IntN(60); steps > 0 && !m.finished(); steps-- {
					m.step()
				}
				disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * (random.IntN(4) / 3), RNG: rand.New(rand.NewPCG(random.Uint64(), 0))})
				must(t, m.conn.Close())
				stop()
			}
		})
	}
}
