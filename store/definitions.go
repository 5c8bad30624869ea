package store

import (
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
