package broker

import "runtime"

// The work of a change is counted in bindings removed, which take a few microseconds each.
const (
	// changeSlice is how much is done in one hold of the gate.
	changeSlice = 1024
	// removalCost is that of a queue or an MQTT session.
	removalCost = 4
)

// hold is the state of whoever holds the gate exclusively for a change.
type hold struct {
	slice, spent int
	// chores are what the change has left to do once it has taken effect.
	chores []func()
	// onPause, which tests set, runs between two slices.
	onPause func()
}

// change alters the topology, and returns once what it stored is on disk.
func (b *Broker) change(alter func() error) (err error) {
	// Even a change that found nothing to do waits: what it found may not be synced yet.
	if epoch := b.exclusively(func() { err = alter() }); err == nil {
		return b.store.Wait(epoch)
	}
	return err
}

// exclusively runs a function with the gate held, then its chores. It returns the last epoch that changed a definition.
func (b *Broker) exclusively(alter func()) Epoch {
	b.store.Gate.Lock()
	defer b.store.Gate.Unlock()
	b.hold.spent = 0
	for alter(); len(b.hold.chores) > 0; {
		chore := b.hold.chores[0]
		b.hold.chores = b.hold.chores[1:]
		chore()
	}
	b.hold.chores = nil
	return b.definedIn
}

// afterwards leaves work that has to pace itself to the end of a change, so that the change stays atomic.
func (b *Broker) afterwards(chore func()) { b.hold.chores = append(b.hold.chores, chore) }

// pace counts work, and after each slice of it lets go of the gate. Other changes
// may then run, or the power fail: restore must be able to finish what is left.
func (b *Broker) pace(cost int) {
	if b.hold.spent += cost; b.hold.spent < b.hold.slice {
		return
	}
	mine, epoch := b.hold, b.definedIn
	b.hold.chores = nil
	b.store.Gate.Unlock()
	// Waiting keeps the commits small that others' confirms share. If the store has failed, change reports it.
	_ = b.store.Wait(epoch)
	if runtime.Gosched(); mine.onPause != nil {
		mine.onPause()
	}
	b.store.Gate.Lock()
	b.hold.chores, b.hold.spent = mine.chores, 0
}
