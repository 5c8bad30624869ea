package kv

import (
	"cmp"

	"github.com/cockroachdb/pebble/v2"
)

// View is a folder as it was at one commit. It holds nobody up, but keeps that commit's
// files on the disk until it is closed. One goroutine at a time may use it.
type View struct{ iterator *pebble.Iterator }

// View returns the folder as it is now.
func (d *DB) View() (View, error) {
	iterator, err := d.pebble.NewIter(nil)
	return View{iterator}, err
}

// Scan visits the records in [from, to). The visitor must not scan the same View.
func (v View) Scan(from, to []byte, visit Visitor) error {
	v.iterator.SetBounds(from, to)
	return cmp.Or(visitAll(v.iterator, (*pebble.Iterator).First, (*pebble.Iterator).Next, visit), v.iterator.Error())
}

// Close lets go of the files.
func (v View) Close() { _ = v.iterator.Close() } // Scan has returned any error
