package shard

import (
	"container/list"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// Machine is the state of something that holds messages: a queue, a stream or an MQTT session's
// mailbox. It takes no lock, reads no clock and does no I/O. Its Driver does those for it.
type Machine interface {
	// Advance does what the state and the time call for, up to a bound.
	Advance(now int64, effects *queue.Effects)
	// StartRead returns what the machine needs from the disk, or nil.
	StartRead(now int64) queue.Read
	// Shed frees the memory of messages, and returns how much they took.
	Shed() int
}

// Driver runs a Machine. It is the machine's lock, and its task in the background, so
// nothing that holds messages needs a goroutine of its own.
type Driver struct {
	vhost   *VHost
	machine Machine
	name    fmt.Stringer
	task    *task.Task

	// The mutex guards the machine and the fields below. So does the gate, held exclusively.
	sync.Mutex
	// promised is set while some Batch has undertaken to advance the machine.
	promised bool
	// ran is closed after the task's next run, for those who wait for the disk.
	ran chan struct{}
	// waiting counts those, until they have tried again. Meanwhile the
	// machine is not shed, which would evict what was just read for them.
	waiting atomic.Int32
	// resident is the driver's place in the shedder's list, if it has one.
	resident *list.Element
}

// Start readies a Driver, and gives it the Machine that a function makes. That machine's commits are
// to wake the owner. In the background the Driver calls run, which must call Run. The name is for errors.
func (d *Driver) Start(v *VHost, name fmt.Stringer, run func(), newMachine func(owner store.Waiter) Machine) {
	d.vhost, d.name, d.task = v, name, v.tasks.NewTask(task.General, run)
	d.machine = newMachine(store.WaiterFunc(d.task.Wake))
}

// Stop is for a Driver whose machine has been deleted.
func (c *Change) Stop(d *Driver) {
	d.task.Cancel()
	d.wakeWaiters()
	c.shard.shedder.forget(d)
}

// Wake has the task run soon.
func (d *Driver) Wake() { d.task.Wake() }

// WakeAt has the task run at some time, or sooner.
func (d *Driver) WakeAt(due int64) { d.task.WakeAt(due) }

func (d *Driver) advanceLater() {
	d.Lock()
	d.promised = false
	d.Unlock()
	d.task.Wake()
}

// Run reads what the machine is waiting for, outside the gate, and advances it by one slice.
func (d *Driver) Run() {
	s := d.vhost.shard
	if s.store.WaitForRoom() != nil {
		return
	}
	batch := d.vhost.NewBatch()
	defer batch.End()
	batch.Enter()
	d.Lock()
	read := d.machine.StartRead(batch.now)
	d.Unlock()
	var err error
	if read != nil {
		batch.End()
		err = read.Run()
	}
	batch.Lock(d)
	defer d.Unlock()
	if read != nil && err == nil {
		err = read.Finish(batch.now)
	}
	if err != nil {
		// The store halts inside the gate, so that no commit follows a read that was half installed.
		s.store.Fail(fmt.Errorf("reading %v: %w", d.name, err))
	}
	if engine, isQueue := d.machine.(*queueEngine); isQueue {
		batch.takeUnstored(engine)
	}
	d.wakeWaiters()
}

// diskWait is a client's wait for the next run of a Driver's task. The zero diskWait is none.
type diskWait struct {
	driver *Driver
	ran    <-chan struct{}
}

// waitForDisk needs the lock. The caller awaits the result, tries again, and then ends the wait.
func (d *Driver) waitForDisk() diskWait {
	if d.ran == nil {
		d.ran = make(chan struct{})
	}
	d.waiting.Add(1)
	return diskWait{d, d.ran}
}

// await needs every lock to be free.
func (w diskWait) await() error {
	s := w.driver.vhost.shard.store
	select {
	case <-w.ran:
		return nil
	case <-s.Halted():
		return s.Err()
	}
}

func (w diskWait) end() {
	if w.driver != nil && w.driver.waiting.Add(-1) == 0 {
		w.driver.task.Wake() // which puts it back on the shedder's list
	}
}

func (d *Driver) wakeWaiters() {
	if d.ran != nil {
		close(d.ran)
		d.ran = nil
	}
}
