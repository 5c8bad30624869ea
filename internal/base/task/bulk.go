package task

import (
	"io"
	"runtime"
)

// Go's scheduler looks at the network only when a processor is idle, or else every 10 ms, and lets a busy
// goroutine run for as long. So when bulk work, such as encoding a long answer, keeps all processors busy,
// each step of a message's way waits for tens of milliseconds. Such work therefore leaves one processor free.
var bulkSlots = make(chan struct{}, max(runtime.GOMAXPROCS(0)-1, 1))

// bulkWrite is the size of a write that shows an answer to be a long one.
const bulkWrite = 32 << 10

// Bulk is one job's place among those that do bulk work. They take turns, in order of arrival. The zero value is ready.
type Bulk struct{ working bool }

// Begin waits for the job's turn, unless it has it. Until End, the job must not wait for anything that may be slow.
func (b *Bulk) Begin() {
	if !b.working {
		bulkSlots <- struct{}{}
		b.working = true
	}
}

// End lets the next job have its turn, if this one has it.
func (b *Bulk) End() {
	if b.working {
		<-bulkSlots
		b.working = false
	}
}

// Writer is for a job that makes an answer and writes it to a client by turns. The job gives up its turn for each
// write, so a client that reads slowly holds up nobody. After a large write it waits for another. The caller must call End.
func (b *Bulk) Writer(to io.Writer) io.Writer { return bulkWriter{b, to} }

type bulkWriter struct {
	bulk *Bulk
	to   io.Writer
}

func (w bulkWriter) Write(p []byte) (int, error) {
	again := w.bulk.working || len(p) >= bulkWrite
	w.bulk.End()
	n, err := w.to.Write(p)
	if again && err == nil {
		w.bulk.Begin()
	}
	return n, err
}
