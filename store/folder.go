package store

import (
	"context"
	"io"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Backup writes the store as it is after a commit of all that has been done so far. It holds nobody up.
func (s *Store) Backup(w io.Writer) error {
	if err := s.Sync(); err != nil {
		return err
	}
	return s.db.Backup(w)
}

// Restore makes a store from a backup, in a folder that is new or empty. If it fails, the folder is left empty.
func Restore(options Options, from io.Reader) error { return kv.Restore(options.Folder(), from) }

// Report is what a check or a repair has found.
type Report struct {
	kv.Findings
	// Tallies come from a repair, and are in order of owner.
	Tallies []Tally
}

// Check reads all of a data folder that no broker is using, and changes nothing in it.
func Check(ctx context.Context, options Options) (Report, error) {
	examined, err := kv.Examine(ctx, options.Folder())
	if err != nil {
		return Report{}, err
	}
	defer examined.Close()
	return Report{Findings: examined.Findings()}, nil
}

// derivedKinds are not copied by a repair, since mending works them out anew, or a single node has no use for them.
var derivedKinds = []byte{kindBodyCount, kindBodyRefs, kindTimedIndex, kindTimedName, kindSweep, kindStagedOwner, kindStagedDefinition}

// Repair makes a single node's data folder, in one that is new or empty, from what can be read of
// another, which it does not change. The store does not know what its definitions mean, and asks plan.
func Repair(ctx context.Context, from, to Options, plan func(Remains) Plan) (Report, error) {
	examined, err := kv.Examine(ctx, from.Folder())
	if err != nil {
		return Report{}, err
	}
	defer examined.Close()
	var tallies []Tally
	err = kv.Build(to.Folder(), examined.Findings().Format, func(b *kv.Builder) (err error) {
		if err := examined.CopyTo(ctx, b, derivedKinds); err != nil {
			return err
		}
		found := examined.Findings()
		tallies, err = mend(ctx, b, len(found.Damage)+len(found.Doubts) > 0, plan)
		return err
	})
	return Report{examined.Findings(), tallies}, err
}
