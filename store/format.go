package store

// Format is a version of what is stored. docs/disk-format.md says what each has added.
type Format int

// JobsFormat is the first that has keys' lines and the ids of de-duplication.
const JobsFormat Format = 2

// Format returns the newest format that the store may write.
func (s *Store) Format() Format { return JobsFormat }
