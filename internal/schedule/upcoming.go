package schedule

// Upcoming returns the times of up to n runs that are still to come after now, as if the series were not paused.
func (s *Series) Upcoming(now int64, n int) (times []int64) {
	if s.Next > now {
		times = append(times, s.Next)
	}
	if next, ok := s.Rule.Next(max(s.Next, s.movedFrom, now)); ok {
		times = append(times, s.Rule.Upcoming(next, n-len(times))...)
	}
	return times
}
