package attribute

import (
	"maps"
	"strings"
	"unicode/utf8"
)

// The lengths are in characters.
const mostTags, longestTagKey, longestTagValue = 50, 128, 256

// Tags returns the queue's tags.
func (s Set) Tags() map[string]string { return cloned(s.get().tags) }

// WithTags adds tags, each in place of any with its key.
func (s Set) WithTags(tags map[string]string) (Set, error) {
	all := s.Tags()
	for key, value := range tags {
		switch {
		case key == "" || utf8.RuneCountInString(key) > longestTagKey:
			return Set{}, Refuse(ErrParameter, "Tag keys must be between 1 and %d characters in length.", longestTagKey)
		case utf8.RuneCountInString(value) > longestTagValue:
			return Set{}, Refuse(ErrParameter, "Tag values must be at most %d characters in length.", longestTagValue)
		}
		all[strings.Clone(key)] = strings.Clone(value)
		if len(all) > mostTags {
			return Set{}, Refuse(ErrParameter, "Too many tags added for the queue: it may have %d.", mostTags)
		}
	}
	return s.tagged(all), nil
}

// WithoutTags removes the tags that have these keys.
func (s Set) WithoutTags(keys []string) Set {
	all := s.Tags()
	for _, key := range keys {
		delete(all, key)
	}
	return s.tagged(all)
}

func (s Set) tagged(tags map[string]string) Set {
	next := *s.get()
	if maps.Equal(tags, next.tags) {
		return s
	}
	next.tags = tags
	return Set{&next}
}
