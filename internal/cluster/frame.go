package cluster

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const maxRequest = 64 << 10

func frameHeader(payload []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, uint32(len(payload)))
}

// readFrame reads what follows its own length.
func readFrame(r io.Reader, limit uint32) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > limit {
		return nil, fmt.Errorf("a frame has %d bytes, and may have %d", size, limit)
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(r, payload)
	return payload, err
}

func writeJSON(w io.Writer, value any) error {
	encoded := encode(value)
	_, err := w.Write(append(frameHeader(encoded), encoded...))
	return err
}

func readJSON(r io.Reader, into any) error {
	encoded, err := readFrame(r, maxRequest)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

// writeMessage gives each entry's data a frame of its own after the message's, so that neither end copies it.
// A message that has entries is left without their data.
func writeMessage(w *bufio.Writer, m *raftpb.Message) (err error) {
	frames := make([][]byte, 1, 1+len(m.Entries))
	if entries := m.Entries; len(entries) > 0 {
		m.Entries = nil // those belong to the log
		for _, e := range entries {
			m.Entries, frames = append(m.Entries, &raftpb.Entry{Index: e.Index, Term: e.Term, Type: e.Type}), append(frames, e.Data)
		}
	}
	frames[0], err = proto.Marshal(m)
	if err != nil {
		return err
	}
	for _, frame := range frames {
		_, _ = w.Write(frameHeader(frame)) // the next write repeats any error
		_, err = w.Write(frame)
	}
	return err
}

func readMessage(r io.Reader) (*raftpb.Message, error) {
	m := &raftpb.Message{}
	frame, err := readFrame(r, math.MaxInt32)
	if err == nil {
		err = proto.Unmarshal(frame, m)
	}
	for i := 0; err == nil && i < len(m.Entries); i++ {
		m.Entries[i].Data, err = readFrame(r, math.MaxInt32)
	}
	return m, err
}
