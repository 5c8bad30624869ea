package sqs

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// scanner reads the tokens of JSON. Each method first passes over white space.
type scanner struct {
	text []byte
	at   int
	// unescaped is reused for each string that has an escape.
	unescaped []byte
}

// peek returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if b := s.text[s.at]; b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			return b
		}
	}
	return 0
}

func (s *scanner) atEnd() bool { return s.peek() == 0 && s.at == len(s.text) }

// take passes over a token, if that is the next.
func (s *scanner) take(token string) bool {
	if s.peek() != token[0] || !bytes.HasPrefix(s.text[s.at:], []byte(token)) {
		return false
	}
	s.at += len(token)
	return true
}

func (s *scanner) unexpected(wanted string) error {
	return malformedRequest.errorf("The request is not valid JSON: expected %s at byte %d.", wanted, s.at)
}

// number returns the text of the next token, or nil if that is no number.
func (s *scanner) number() []byte {
	s.peek()
	start := s.at
	s.takeOneOf("-")
	valid := s.takeOneOf("0") || s.takeDigits()
	if valid && s.takeOneOf(".") {
		valid = s.takeDigits()
	}
	if valid && s.takeOneOf("eE") {
		s.takeOneOf("+-")
		valid = s.takeDigits()
	}
	if !valid {
		return nil
	}
	return s.text[start:s.at]
}

func (s *scanner) takeOneOf(set string) bool {
	found := s.at < len(s.text) && strings.IndexByte(set, s.text[s.at]) >= 0
	if found {
		s.at++
	}
	return found
}

func (s *scanner) takeDigits() bool {
	start := s.at
	for s.at < len(s.text) && isDigit(s.text[s.at]) {
		s.at++
	}
	return s.at > start
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// quoted reads the string whose opening quote peek has found. The result is valid UTF-8.
func (s *scanner) quoted() (string, error) {
	s.at++
	s.unescaped = s.unescaped[:0]
	for {
		start := s.at
		s.at += unescapedLength(s.text[start:])
		run := s.text[start:s.at]
		switch {
		case s.at == len(s.text) || s.text[s.at] < ' ':
			return "", s.unexpected("a closing quote")
		case s.text[s.at] == '"':
			s.at++
			if len(s.unescaped) > 0 {
				s.unescaped = append(s.unescaped, run...)
				run = s.unescaped
			}
			if !utf8.Valid(run) {
				return "", invalidMessageContents.errorf("The string that ends at byte %d of the request is not UTF-8.", s.at)
			}
			return string(run), nil
		}
		r, err := s.escape()
		if err != nil {
			return "", err
		}
		s.unescaped = utf8.AppendRune(append(s.unescaped, run...), r)
	}
}

// escape reads a backslash and what follows it.
func (s *scanner) escape() (rune, error) {
	const letters, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	if s.at+1 < len(s.text) {
		if i := strings.IndexByte(letters, s.text[s.at+1]); i >= 0 {
			s.at += 2
			return rune(meanings[i]), nil
		}
	}
	first, valid := s.codeUnit()
	if !valid {
		return 0, s.unexpected("an escape")
	}
	if !utf16.IsSurrogate(first) {
		return first, nil
	}
	second, _ := s.codeUnit() // 0 is no second half
	if r := utf16.DecodeRune(first, second); r != utf8.RuneError {
		return r, nil
	}
	return 0, forbiddenCharacter(first, "request")
}

// codeUnit reads an escape such as \u00e9.
func (s *scanner) codeUnit() (_ rune, valid bool) {
	const length = len(`\u00e9`)
	var unit [2]byte
	rest := s.text[s.at:]
	if len(rest) < length || rest[0] != '\\' || rest[1] != 'u' {
		return 0, false
	}
	if _, err := hex.Decode(unit[:], rest[2:length]); err != nil {
		return 0, false
	}
	s.at += length
	return rune(binary.BigEndian.Uint16(unit[:])), true
}

// These have the lowest and the highest bit of each of eight bytes.
const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// bytesBelow looks at eight bytes at once. The lowest bit that is set in the result is in the first byte that is below a bound of up to 128.
func bytesBelow(word, bound uint64) uint64 { return (word - lowBits*bound) &^ word & highBits }

// unescapedLength returns how many bytes come before the first quote, backslash or control character.
func unescapedLength(text []byte) int {
	i := 0
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		if found := bytesBelow(word, ' ') | bytesBelow(word^lowBits*'"', 1) | bytesBelow(word^lowBits*'\\', 1); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}
