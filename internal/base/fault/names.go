package fault

import "unicode/utf8"

// MaxNameLength is the most bytes that AMQP's short strings can carry.
const MaxNameLength = 255

// CheckNames refuses a name or a key that a short string could not carry.
func CheckNames(names ...string) error {
	for _, name := range names {
		if len(name) > MaxNameLength || !utf8.ValidString(name) {
			return Precondition.Errorf("a name must be UTF-8 of at most %d bytes, and %.40q is not", MaxNameLength, name)
		}
	}
	return nil
}
