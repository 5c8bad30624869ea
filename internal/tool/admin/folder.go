package admin

import (
	"errors"
	"fmt"
	"io"

	"github.com/cairnmq/cairnmq/store"
)

// Printer returns a Console that has no broker, for the commands that work on a data folder.
func Printer(out io.Writer) *Console { return &Console{Options: Options{Out: out}} }

func (c *Console) sayDamage(found store.Report) (err error) {
	for _, damage := range found.Damage {
		err = errors.Join(err, c.say("%v.", damage))
	}
	for _, doubt := range found.Doubts {
		err = errors.Join(err, c.say("%v. Nothing shows that it was confirmed, and a power cut can leave it so.", doubt))
	}
	return err
}

// ShowCheck prints what a check of a data folder has found, and fails if that is damage.
func (c *Console) ShowCheck(dir string, found store.Report) error {
	switch err := c.sayDamage(found); {
	case err != nil:
		return err
	case len(found.Damage) == 0 && len(found.Doubts) > 0:
		return c.say("A start will drop that end of the log. Found no other damage in %s.", dir)
	case len(found.Damage) == 0:
		return c.say("Found no damage in %s, which has format %v.", dir, found.Format)
	default:
		return fmt.Errorf("data folder %s is damaged: %s", dir, found.Remedy())
	}
}

// ShowRepair prints what a repair has saved in a new data folder, and what it could not.
func (c *Console) ShowRepair(dir string, found store.Report, notes []string) error {
	lines := notes
	var saved int64
	for _, t := range found.Tallies {
		saved += t.Saved
		if t.Saved < t.Counted {
			lines = append(lines, fmt.Sprintf("Lost %d of %d messages from %s.", t.Counted-t.Saved, t.Counted, t.Owner))
		} else if t.Counted == 0 && t.Saved > 0 {
			lines = append(lines, fmt.Sprintf("Saved %d messages in %s, which no record had counted.", t.Saved, t.Owner))
		} else if t.Saved > t.Counted {
			lines = append(lines, fmt.Sprintf("Saved %d messages from %s, where its last record counted %d.", t.Saved, t.Owner, t.Counted))
		}
	}
	lines = append(lines, fmt.Sprintf("Saved %d messages in %s, which is a single node's folder.", saved, dir))
	if len(found.Damage)+len(found.Doubts) > 0 {
		lines = append(lines,
			"Warning: more may be lost than is counted here, and deletions and changes of rights may be undone.",
			"Acked messages may be delivered again, and a message that is due or expires is dropped if its route is lost.",
			"Look over the users, permissions, topic permissions and bindings before clients connect.")
	}
	if found.OfCluster {
		lines = append(lines, "Warning: it lacks whatever the cluster committed without this node. Use it only if the other nodes are lost.")
	}
	err := c.sayDamage(found)
	for _, line := range lines {
		err = errors.Join(err, c.say("%s", line))
	}
	return err
}
