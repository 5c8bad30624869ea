package bench

// bitset is a set of sequence numbers, which grows to hold the largest.
type bitset []uint64

func (s bitset) has(n uint64) bool {
	return n/64 < uint64(len(s)) && s[n/64]&(1<<(n%64)) != 0
}

// add reports whether n is new to the set.
func (s *bitset) add(n uint64) bool {
	for n/64 >= uint64(len(*s)) {
		*s = append(*s, 0)
	}
	word, bit := &(*s)[n/64], uint64(1)<<(n%64)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}
