package sqs

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"
)

// firstForbidden returns the first character of a text that SQS does not carry, which are those that XML
// does not. A byte that is not UTF-8 is returned as it is.
func firstForbidden(text string) (_ rune, found bool) {
	for len(text) > 0 {
		if len(text) >= 8 && isPrintableASCII(text[:8]) {
			text = text[8:]
			continue
		}
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			return rune(text[0]), true
		case r < ' ' && r != '\t' && r != '\n' && r != '\r', r == 0xFFFE, r == 0xFFFF:
			return r, true
		}
		text = text[size:]
	}
	return 0, false
}

// isPrintableASCII looks at eight bytes at once. A byte's high bit is set if it is above 127, and becomes set if it is below the space that is subtracted.
func isPrintableASCII(eight string) bool {
	const spaces, highBits = 0x2020202020202020, 0x8080808080808080
	word := binary.LittleEndian.Uint64([]byte(eight))
	return (word|(word-spaces))&highBits == 0
}

// isCarried reports whether a text can be a body, or the value of an attribute.
func isCarried(text string) bool {
	_, forbidden := firstForbidden(text)
	return text != "" && !forbidden
}

func forbiddenCharacter(r rune, where string) error {
	return invalidMessageContents.errorf("Invalid binary character '#x%X' was found in the %s, the set of allowed characters is "+
		"#x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to #x10FFFF", r, where)
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// isName reports whether a text has from one to so many letters, digits and characters of a set.
func isName(text string, longest int, others string) bool {
	for i := range len(text) {
		b := text[i]
		if isLetter := 'a' <= b|0x20 && b|0x20 <= 'z'; !isLetter && !isDigit(b) && strings.IndexByte(others, b) < 0 {
			return false
		}
	}
	return text != "" && len(text) <= longest
}

// isToken reports whether a text can be the id of a group, of de-duplication or of an attempt to receive.
func isToken(text string) bool { return isName(text, 128, "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~") }

// checkToken returns such an id, or "" if it is absent.
func checkToken(parameter string, given *string) (string, error) {
	switch {
	case given == nil:
		return "", nil
	case !isToken(*given):
		return "", invalidValue(parameter, *given, parameter+" can only include alphanumeric and punctuation characters. 1 to 128 in length")
	default:
		return *given, nil
	}
}

func isUUID(text string) bool {
	const form = "00000000-0000-0000-0000-000000000000"
	if len(text) != len(form) {
		return false
	}
	for i := range len(text) {
		b := text[i]
		isHex := isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'f'
		if form[i] == '-' && b != '-' || form[i] != '-' && !isHex {
			return false
		}
	}
	return true
}
