package main

import (
	"fmt"
	"time"
)

// moment is a flag for a time. It must say its zone, since the shell's and the broker's may differ.
type moment struct{ time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	if m.Time.UnmarshalText(text) != nil {
		return fmt.Errorf("expected a time such as 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+01:00, not %q", text)
	}
	return nil
}
