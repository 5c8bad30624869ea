package message

import (
	"math"
	"strconv"
)

// Millis reads a header of milliseconds: an integer, a float or a decimal string, less any fraction.
// A float64 holds every allowed value exactly, and the others cannot overflow it.
func (v Value) Millis() (float64, bool) {
	if n, ok := v.Int(); ok {
		return float64(n), true
	}
	number, ok := v.Float()
	if text, isText := v.Text(); isText {
		var err error
		number, err = strconv.ParseFloat(text, 64)
		ok = err == nil
	}
	return math.Trunc(number), ok && !math.IsNaN(number) && !math.IsInf(number, 0)
}

// UnixMillis reads a header that holds a time: Unix milliseconds, or an AMQP timestamp.
func (v Value) UnixMillis() (float64, bool) {
	if seconds, ok := v.Timestamp(); ok {
		return float64(uint64(seconds)) * 1000, true
	}
	return v.Millis()
}
