package attribute

import (
	"maps"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
)

// Encode returns the Set as a queue's definition has it. The zero Set is the zero Value, and so is left out.
func (s Set) Encode() message.Value {
	c := s.contents
	if c == nil {
		return message.Value{}
	}
	return message.Nested(message.NewTable(
		stored.Texts("attributes", inPairs(c.values)), stored.Texts("tags", inPairs(c.tags)), stored.Flag("fair", c.fair),
		stored.Integer("created_at", c.createdAt), stored.Integer("modified_at", c.modifiedAt),
	))
}

// Decode reads what Encode wrote. It checks nothing, so that a stricter release still starts.
func Decode(value message.Value) Set {
	table, found := value.Table()
	if !found {
		return Set{}
	}
	d := stored.Fields{Table: table}
	return contents{
		values: fromPairs(d.Texts("attributes")), tags: fromPairs(d.Texts("tags")), fair: d.Flag("fair"),
		createdAt: d.Integer("created_at"), modifiedAt: d.Integer("modified_at"),
	}.seal()
}

// inPairs lists each key and then its value. A table would not do, since the key of a tag may be too long for a field's name.
func inPairs(texts map[string]string) (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		pairs = append(pairs, key, texts[key])
	}
	return pairs
}

func fromPairs(pairs []string) map[string]string {
	texts := make(map[string]string, len(pairs)/2)
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		texts[strings.Clone(pairs[0])] = strings.Clone(pairs[1])
	}
	return texts
}

// Weight is about the memory that the Set takes.
func (s Set) Weight() int64 {
	const bare, perEntry = 768, 96
	if s.contents == nil {
		return 0
	}
	weight := bare + len(s.Rules().DeadLetterQueue)
	for _, texts := range []map[string]string{s.contents.values, s.contents.tags} {
		for key, value := range texts {
			weight += perEntry + len(key) + len(value)
		}
	}
	return int64(weight)
}
