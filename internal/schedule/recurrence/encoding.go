package recurrence

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// A stored rule is one byte for Missed; the start, the end and the interval as varints of milliseconds;
// and, if the interval is zero, the expression and the zone's name, each after a byte with its length.

var errDamaged = errors.New("a stored recurrence is damaged")

// Append adds the stored form of a rule that recurs to dst.
func (r Rule) Append(dst []byte) []byte {
	dst = append(dst, byte(r.missed))
	for _, n := range [...]int64{r.start, r.until, r.every} {
		dst = binary.AppendUvarint(dst, uint64(n/millisecond))
	}
	if r.cron != nil {
		for _, text := range [...]string{r.Cron(), r.Zone()} {
			dst = append(append(dst, byte(len(text))), text...)
		}
	}
	return dst
}

// Decode reads what Append wrote from the start of encoded, and returns what follows it.
// The rule does not refer to encoded.
func Decode(encoded string) (r Rule, rest string, err error) {
	if encoded == "" || int(encoded[0]) >= len(missedNames) {
		return Rule{}, "", errDamaged
	}
	r.missed, rest = Missed(encoded[0]), encoded[1:]
	var times [3]int64
	for i := range times {
		millis, size := binary.Uvarint([]byte(rest[:min(len(rest), binary.MaxVarintLen64)]))
		if size <= 0 || millis > uint64(endOfTime/millisecond) {
			return Rule{}, "", errDamaged
		}
		times[i], rest = int64(millis)*millisecond, rest[size:]
	}
	r.start, r.until, r.every = times[0], times[1], times[2]
	if r.every != 0 {
		if r.every < minEvery*millisecond || r.every > message.MaxMillis*millisecond {
			return Rule{}, "", errDamaged
		}
		return r, rest, nil
	}
	var texts [2]string
	for i := range texts {
		if rest == "" || len(rest) <= int(rest[0]) {
			return Rule{}, "", errDamaged
		}
		end := 1 + int(rest[0])
		texts[i], rest = rest[1:end], rest[end:]
	}
	r.cron, err = expressionOf(texts[0])
	if err != nil {
		return Rule{}, "", fmt.Errorf("%w: %w", errDamaged, err)
	}
	var known bool
	r.zone, known = zoneOf(texts[1])
	if !known {
		return Rule{}, "", fmt.Errorf("a stored recurrence has the zone %q, which this release does not know", texts[1])
	}
	return r, rest, nil
}
