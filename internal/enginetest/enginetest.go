// Package enginetest runs scripts against a stream or a mailbox by itself. It stands in
// for the broker: it owns a store in memory and a clock, holds the gate, and runs reads.
//
// Every line above a "----" is a command. It runs in one hold of the gate, with one
// Advance, so nothing that it does is on disk yet. The engine is then brought to rest,
// and whatever that prints is marked "later". These commands are built in:
//
//	advance DURATION       moves the clock
//	restart                stops cleanly, and starts again
//	crash [COMMAND]        cuts the power, before the command's commit if there is one
//	memory                 names the shares that hold anything, but for that of messages
//	fill SHARE | unfill SHARE   topology, clients or deliveries
package enginetest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// Engine is what is under test.
type Engine interface {
	Advance(now int64, effects *queue.Effects)
	StartRead(now int64) queue.Read
	EndDeliveries()
}

// Nobody is an owner for an Engine. It need not be woken, since the Rig advances after every commit.
var Nobody = store.WaiterFunc(func() {})

// shareLimit is more than any test uses, so that a share is full only when a script fills it.
const shareLimit = 1 << 40

// Rig is an engine's surroundings.
type Rig struct {
	T      *testing.T
	Store  *store.Store
	Now    int64
	Engine Engine // nil until the test has made one

	fs      *vfs.MemFS
	recover func(*store.Recovered)
	out     strings.Builder
	prefix  string
}

// New returns a Rig with an empty store. After each restart it calls recover, which has to set Engine anew.
func New(t *testing.T, recover func(*store.Recovered)) *Rig {
	r := &Rig{T: t, Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano(), recover: recover}
	r.open(vfs.NewCrashableMem())
	t.Cleanup(func() { r.Must(r.Store.Close()) })
	return r
}

func (r *Rig) open(fs *vfs.MemFS) (recovered *store.Recovered) {
	shares := &budget.Shares{}
	for i, share := range budget.Divide(0).All() {
		shares.All()[i].Name, shares.All()[i].Limit = share.Name, shareLimit
	}
	var err error
	r.fs = fs
	r.Store, recovered, err = store.Open(store.Options{Dir: "data", FS: fs, Shares: shares, PagingBudget: 1 << 20, MemTableSize: 1 << 20, Log: zerolog.Nop()})
	r.Must(err)
	return recovered
}

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Say adds a line to the script's output.
func (r *Rig) Say(format string, args ...any) { fmt.Fprintf(&r.out, r.prefix+format+"\n", args...) }

// Hold makes a change and advances the engine once, in one hold of the gate.
func (r *Rig) Hold(change func()) (effects queue.Effects) {
	r.Store.Gate.RLock()
	defer r.Store.Gate.RUnlock()
	change()
	if r.Engine != nil {
		r.Engine.Advance(r.Now, &effects)
	}
	return effects
}

// Rest commits, reads and advances until the engine has nothing more to do at this time.
func (r *Rig) Rest() {
	// One commit can lead to another, which the engine waits for without calling itself unfinished.
	const quietRounds = 3
	for quiet := 0; quiet < quietRounds && r.Engine != nil; quiet++ {
		r.Must(r.Store.Sync())
		var read queue.Read
		effects := r.Hold(func() { read = r.Engine.StartRead(r.Now) })
		if read != nil {
			r.Must(read.Run())
			r.Hold(func() { r.Must(read.Finish(r.Now)) })
		}
		if effects.Unfinished || read != nil {
			quiet = 0
		}
	}
}

// Restart stops cleanly, and starts again.
func (r *Rig) Restart() {
	r.Hold(r.Engine.EndDeliveries)
	r.Must(r.Store.Close())
	r.startOn(r.fs)
}

func (r *Rig) crash(change func()) {
	var left *vfs.MemFS
	r.Hold(func() {
		left = r.fs.CrashClone(vfs.CrashCloneCfg{})
		change()
	})
	r.Must(r.Store.Close())
	r.startOn(left)
}

func (r *Rig) startOn(fs *vfs.MemFS) {
	recovered := r.open(fs)
	r.Hold(func() { r.recover(recovered) })
}

// Command is a line of a script: a name, then words, and options of the form NAME=VALUE.
type Command struct {
	Name    string
	Words   []string
	Options map[string]string
}

func parse(fields []string) Command {
	c := Command{Name: fields[0], Options: map[string]string{}}
	for _, field := range fields[1:] {
		if name, value, isOption := strings.Cut(field, "="); isOption {
			c.Options[name] = value
		} else {
			c.Words = append(c.Words, field)
		}
	}
	return c
}

// Int returns an option that is a number, or absent if it is not given.
func (r *Rig) Int(c Command, option string, absent int) int {
	text, given := c.Options[option]
	if !given {
		return absent
	}
	n, err := strconv.Atoi(text)
	r.Must(err)
	return n
}

// RunScript runs a file, and gives do the commands that are not built in. The flag -rewrite updates its output.
func (r *Rig) RunScript(path string, do func(Command)) {
	datadriven.RunTest(r.T, path, func(_ *testing.T, d *datadriven.TestData) string {
		r.out.Reset()
		first := d.Cmd
		for _, argument := range d.CmdArgs {
			first += " " + argument.String()
		}
		for line := range strings.Lines(first + "\n" + d.Input) {
			r.prefix = ""
			r.runLine(strings.Fields(line), do)
			r.prefix = "later: "
			r.Rest()
		}
		return r.out.String()
	})
}

func (r *Rig) runLine(fields []string, do func(Command)) {
	shares := r.Store.Shares()
	named := map[string]*budget.Share{"topology": &shares.Topology, "clients": &shares.Clients, "deliveries": &shares.Deliveries}
	switch c := parse(fields); c.Name {
	case "advance":
		step, err := time.ParseDuration(c.Words[0])
		r.Must(err)
		r.Hold(func() { r.Now += int64(step) })
	case "restart":
		r.Restart()
	case "crash":
		r.crash(func() {
			if len(fields) > 1 {
				do(parse(fields[1:]))
			}
		})
	case "fill":
		named[c.Words[0]].Charge(shareLimit)
	case "unfill":
		named[c.Words[0]].Refund(shareLimit)
	case "memory":
		var holding []string
		for _, name := range []string{"topology", "clients", "deliveries"} {
			if named[name].Used() != 0 {
				holding = append(holding, name)
			}
		}
		r.Say("charged: %v", holding)
	default:
		r.Hold(func() { do(c) })
	}
}
