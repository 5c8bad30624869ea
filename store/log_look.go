package store

import "github.com/cairnmq/cairnmq/internal/base/message"

// logLookBytes is where a LogLook stops, at the end of the record that takes it there.
const logLookBytes = 256 << 10

// Logged is a message of a Log, with its offset and the time that it was appended.
type Logged struct {
	Message message.Message
	Offset  uint64
	Time    int64
}

// LogLook reads a run of one partition's messages from the disk. It keeps none
// in the Log, so it pushes out no page that a reader is about to need.
type LogLook struct {
	log               *Log
	partition         int
	segment, from, to uint64
}

// NewLook returns a LogLook at an offset from First up to Readable.
func (l *Log) NewLook(partition int, offset uint64) LogLook {
	return LogLook{l, partition, l.segmentOf(partition, offset), offset, l.Readable(partition)}
}

// Run needs neither the gate nor the owner's lock. It finds nothing if the segment has been dropped meanwhile.
func (k LogLook) Run() (found []Logged, err error) {
	size := 0
	err = k.log.scanPages(k.segment, k.partition, k.from, func(offset uint64, value []byte) (bool, error) {
		_, err := decodePage(value, func(m message.Message, time int64) {
			// Pebble shows a commit before it is synced, so the disk may have more than is readable.
			if k.from <= offset && offset < k.to {
				found = append(found, Logged{m, offset, time})
			}
			offset, size = offset+1, size+m.Size()+entryOverhead
		})
		return size < logLookBytes && offset < k.to, err
	})
	return found, err
}
