package store

type recoveredIDs struct{}

func (s *Store) recoverIDs(*Recovered) error { return nil }

func (r *Recovered) dropUnclaimedIDs() {}
