package store

import (
	"bytes"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

// Definition is a stored user, vhost, exchange, queue or binding. The store
// does not look inside.
type Definition struct {
	ID     uint64
	Fields message.Table
}

// Define stores a definition, in place of any with its id. The caller holds the gate.
func (s *Store) Define(id uint64, fields message.Table) {
	s.touch(Definition{id, fields})
	s.addPending(len(fields.Encoded()))
}

// DefineAll is Define for many definitions, in a time that does not depend on their number. It keeps the
// slice. They are written before the epoch's other changes, so the open epoch must not have changed any of them.
func (s *Store) DefineAll(definitions []Definition) { s.touch(definitionSet(definitions)) }

type definitionSet []Definition

func (set definitionSet) seal(e *sealedEpoch) {
	e.durable, e.definitions = true, append(e.definitions, set)
}

func (s *Store) writeDefinitions(set definitionSet) {
	for _, d := range set {
		encoded := d.Fields.Encoded()
		copy(s.batch.Reserve(idKey(kindDefinition, d.ID), len(encoded)), encoded)
	}
}

// Undefine removes a definition. The caller holds the gate.
func (s *Store) Undefine(id uint64) { s.touch(Definition{ID: id}) }

func (d Definition) seal(e *sealedEpoch) {
	e.durable = true
	if d.Fields.Empty() {
		e.delete(idKey(kindDefinition, d.ID), kv.UnknownSize)
	} else {
		e.put(idKey(kindDefinition, d.ID), []byte(d.Fields.Encoded()))
	}
}

// ScanDefinitions shows a function those in a data folder, in order of id. The folder may be a replica that no Store has open.
func ScanDefinitions(db *kv.DB, visit func(Definition)) error {
	return scanDefinitions(db.Scan, kindDefinition, visit)
}

func scanDefinitions(scan func(from, to []byte, visit kv.Visitor) error, kind byte, visit func(Definition)) error {
	return scan([]byte{kind}, []byte{kind + 1}, func(key, value []byte) error {
		fields, err := message.ParseTable(bytes.Clone(value))
		visit(Definition{ownerOf(key), fields})
		return err
	})
}
