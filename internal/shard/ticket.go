package shard

import "github.com/cairnmq/cairnmq/store"

// Ticket stands for a commit that a client's answer has to wait for. The zero Ticket needs no wait.
type Ticket struct{ epoch store.Epoch }

// Before reports whether t is committed earlier than other.
func (t Ticket) Before(other Ticket) bool { return t.epoch < other.epoch }

// Max returns the later of two tickets. Waiting for it is waiting for both.
func (t Ticket) Max(other Ticket) Ticket { return Ticket{max(t.epoch, other.epoch)} }

// openTicket returns the ticket for what is done in the present hold of the gate.
func (s *Shard) openTicket() Ticket { return Ticket{s.store.Epoch()} }

// Defined returns the ticket for all definitions so far. Even a call that finds nothing
// to change waits for it, because what it found may not be on disk yet.
func (s *Shard) Defined() Ticket { return Ticket{store.Epoch(s.definedIn.Load())} }

// Committed reports whether a ticket's commit is on disk.
func (s *Shard) Committed(t Ticket) bool { return s.store.IsCommitted(t.epoch) }

// Notify tells a waiter, which must not block, when a ticket's commit is on disk. Several may be told at once.
func (s *Shard) Notify(t Ticket, waiter store.Waiter) { s.store.NotifyApart(t.epoch, waiter) }

// Wait returns when a ticket's commit is on disk. The caller must not hold the gate.
func (s *Shard) Wait(t Ticket) error { return s.store.Wait(t.epoch) }
