package broker

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/store"
	"github.com/cairnmq/cairnmq/store/kv"
)

// pair is shards 0 and 1 of a cluster, each with one replica. The test plays the Keeper.
type pair struct {
	first, second *shardRig

	mu sync.Mutex
	// commits are those of both, in the order in which they were made. So a crash leaves the first so many.
	commits []commit
}

type commit struct {
	shard   int
	changes []byte
}

// shardRig has a Session only after connect.
type shardRig struct {
	*rig
	replica *kv.Replica
	index   uint64
}

// newPair makes a single node's folder that of shard 0. The shards have the model's clock and budgets, and start after some commits.
func newPair(model *rig, d *disk, commits ...commit) *pair {
	p := &pair{}
	p.first, p.second = p.newShard(model, 0, d, commits), p.newShard(model, 1, newSimDisk(newDisk(vfs.NewCrashableMem()), 1), commits)
	if _, exists := p.first.broker.Layout(); !exists {
		model.must(p.first.broker.SetLayout(Layout{Open: []int{0, 1}}))
	}
	return p
}

// pairFrom is newPair at a time.
func pairFrom(t *testing.T, d *disk, now int64, commits ...commit) *pair {
	model := &rig{t: t, budget: roomyBudget}
	model.clock.Store(now)
	p := newPair(model, d, commits...)
	t.Cleanup(p.close)
	return p
}

func (p *pair) newShard(model *rig, id int, d *disk, commits []commit) *shardRig {
	s := &shardRig{rig: &rig{t: model.t, disk: d, budget: model.budget, shares: model.shares}}
	s.clock.Store(model.clock.Load())
	var err error
	s.replica, err = kv.OpenReplica(store.Options{Dir: "data", FS: d, MemTableSize: d.memTableSize}.Folder())
	s.must(err)
	apply := func(changes []byte) error {
		s.index++
		return s.replica.Apply(kv.Position{Index: s.index, Term: 1}, changes)
	}
	for _, c := range commits {
		if c.shard == id {
			s.must(apply(c.changes))
		}
	}
	s.adjust = func(o *Options) {
		o.Cluster, o.NodesBehind = "pair", func(store.Format) []string { return nil }
		o.Store.Shard, o.Store.Replica = id, s.replica
		o.Store.Replicate = func(changes []byte) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.commits = append(p.commits, commit{id, slices.Clone(changes)})
			return apply(changes)
		}
	}
	s.start()
	if s.broker.Format() < store.NewestFormat {
		s.must(s.broker.RaiseFormat(store.NewestFormat))
	}
	return s
}

// close leaves the disks as those of single nodes.
func (p *pair) close() {
	for _, s := range []*shardRig{p.first, p.second} {
		if s.replica != nil {
			s.must(cmp.Or(s.broker.Close(), s.replica.Detach(), s.replica.Close()))
			s.replica = nil
		}
	}
}

func (p *pair) shard(id int) *shardRig { return []*shardRig{p.first, p.second}[id] }

func (s *shardRig) connect() *rig {
	s.t.Helper()
	var err error
	s.Session, err = s.broker.Connect("guest", "/")
	s.must(err)
	s.quiesce()
	return s.rig
}

// spread brings shard 1 the catalog.
func (p *pair) spread() {
	p.first.t.Helper()
	has, err := p.second.broker.Follow(CatalogUpdate{})
	p.first.must(err)
	update, err := p.first.broker.CatalogSince(has)
	p.first.must(err)
	has, err = p.second.broker.Follow(update)
	p.first.must(err)
	if has != update.Version {
		p.first.t.Fatalf("shard 1 has version %d of the catalog, want %d", has, update.Version)
	}
}

func (p *pair) beginMove(to int) Placement {
	p.first.t.Helper()
	p.spread()
	p.first.must(p.first.broker.BeginMove("/", to))
	p.spread()
	moving, _ := p.first.broker.Placement("/")
	return moving
}

func (p *pair) extract(moving Placement) (io.ReadCloser, error) {
	var extract bytes.Buffer
	err := p.shard(moving.Shard).broker.Send(context.Background(), &extract, moving)
	return io.NopCloser(&extract), err
}

func (p *pair) copy(moving Placement) (lastID uint64) {
	p.first.t.Helper()
	lastID, err := p.shard(moving.To).broker.Receive(context.Background(), moving, func() (io.ReadCloser, error) { return p.extract(moving) })
	p.first.must(err)
	return lastID
}

func (p *pair) endMove(moving Placement, lastID uint64) {
	p.first.t.Helper()
	p.first.must(p.first.broker.EndMove(moving, lastID))
	p.spread()
}

// move takes the vhost / to a shard.
func (p *pair) move(to int) {
	p.first.t.Helper()
	moving := p.beginMove(to)
	p.endMove(moving, p.copy(moving))
}

// restoreBackup returns a single node's folder with all that the shards have.
func (p *pair) restoreBackup() *disk {
	var parts [2]bytes.Buffer
	var joined bytes.Buffer
	d := newDisk(vfs.NewCrashableMem())
	p.first.must(cmp.Or(p.first.broker.BackupPart(&parts[0], func() {}), p.second.broker.BackupPart(&parts[1], func() {}),
		JoinBackup(&joined, &parts[0], &parts[1]), store.Restore(store.Options{Dir: "data", FS: d, MemTableSize: d.memTableSize}, &joined)))
	return d
}
