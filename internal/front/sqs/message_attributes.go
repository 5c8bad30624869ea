package sqs

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxAttributes = 10
	// maxAttributeName is also the most that a type may have.
	maxAttributeName = 256

	stringType, numberType, binaryType = "String", "Number", "Binary"
)

// attributeValue is one of a message's attributes, in a request or a reply.
type attributeValue struct {
	DataType    string
	StringValue string `json:",omitempty"`
	BinaryValue []byte `json:",omitempty"`
	// SQS has reserved these two, and refuses them.
	StringListValues []string `json:",omitempty"`
	BinaryListValues []string `json:",omitempty"`
}

// messageAttributes go by their names.
type messageAttributes map[string]attributeValue

func newAttribute(dataType, value string) attributeValue {
	a := attributeValue{DataType: dataType}
	if a.baseType() == binaryType {
		a.BinaryValue = []byte(value)
	} else {
		a.StringValue = value
	}
	return a
}

// baseType returns the type without its label.
func (a attributeValue) baseType() string {
	base, _, _ := strings.Cut(a.DataType, ".")
	return base
}

func (a attributeValue) value() string {
	if a.baseType() == binaryType {
		return string(a.BinaryValue)
	}
	return a.StringValue
}

func (m messageAttributes) sortedNames() []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

// size returns what the attributes count for in the size of their message.
func (m messageAttributes) size() (size int) {
	for name, a := range m {
		size += len(name) + len(a.DataType) + len(a.StringValue) + len(a.BinaryValue)
	}
	return size
}

func (m messageAttributes) check() error {
	if len(m) > maxAttributes {
		return invalidParameter.errorf("Number of message attributes [%d] exceeds the allowed maximum [%d].", len(m), maxAttributes)
	}
	for _, name := range m.sortedNames() {
		if err := cmp.Or(checkAttributeName(name), m[name].check(name)); err != nil {
			return err
		}
	}
	return nil
}

func checkAttributeName(name string) error {
	first, _, hasDot := strings.Cut(name, ".")
	var rule string
	switch {
	case name == "" || len(name) > maxAttributeName:
		rule = "must have from 1 to 256 characters"
	case !isName(name, maxAttributeName, "_-."):
		rule = "can contain A-Z, a-z, 0-9, underscore (_), hyphen (-), and period (.) characters"
	case first == "" || strings.HasSuffix(name, ".") || strings.Contains(name, ".."):
		rule = "cannot start or end with a period, or have two in a row"
	case hasDot && (strings.EqualFold(first, "AWS") || strings.EqualFold(first, "Amazon")):
		rule = "cannot start with 'AWS.' or 'Amazon.', which are reserved"
	default:
		return nil
	}
	return invalidParameter.errorf("The message attribute name '%.256s' is invalid. Attribute name %s.", name, rule)
}

func (a attributeValue) check(name string) error {
	refuse := func(why string) error {
		return invalidParameter.errorf("Message (user) attribute '%.256s' %s.", name, why)
	}
	base := a.baseType()
	switch {
	case len(a.StringListValues) > 0 || len(a.BinaryListValues) > 0:
		return unsupportedOperation.errorf("Message attribute list values are not supported.")
	case base != stringType && base != numberType && base != binaryType:
		return invalidParameter.errorf("The message attribute '%.256s' has an invalid message attribute type, "+
			"the set of supported type prefixes is Binary, Number, and String.", name)
	case len(a.DataType) > maxAttributeName || !isCarried(a.DataType) || a.DataType == base+".":
		return refuse("must have a type of at most 256 bytes of text, with a label after its period")
	case base == binaryType && len(a.BinaryValue) == 0, base != binaryType && a.StringValue == "":
		return refuse("must contain a non-empty value of type '" + base + "'")
	case len(a.BinaryValue) > 0 && a.StringValue != "":
		return refuse("must have a single value, not both a StringValue and a BinaryValue")
	case base == numberType:
		if _, valid := precisionOf(a.StringValue); !valid {
			return refuse("must be a number of up to 38 digits, between 10^-128 and 10^126")
		}
	}
	if r, found := firstForbidden(a.StringValue); found {
		return forbiddenCharacter(r, "message attribute '"+name+"'")
	}
	return nil
}

var decimal = regexp.MustCompile(`^[+-]?(\d*)\.?(\d*)(?:[eE][+-]?\d+)?$`)

// precisionOf returns how many significant digits a number has, and whether SQS takes it.
func precisionOf(number string) (digits int, valid bool) {
	const mostDigits, longest, smallest, largest = 38, 256, 1e-128, 1e126
	if len(number) > longest {
		return 0, false
	}
	parts := decimal.FindStringSubmatch(number)
	value, err := strconv.ParseFloat(strings.TrimLeft(number, "+-"), 64)
	if parts == nil || err != nil {
		return 0, false
	}
	digits = len(strings.Trim(parts[1]+parts[2], "0"))
	return digits, digits == 0 || digits <= mostDigits && value >= smallest && value <= largest
}

// digest returns the MD5 by which SDKs check attributes, or "" if there are none.
func (m messageAttributes) digest() string {
	const textTransport, binaryTransport = 1, 2
	if len(m) == 0 {
		return ""
	}
	var encoded []byte
	add := func(text string) {
		encoded = append(binary.BigEndian.AppendUint32(encoded, uint32(len(text))), text...)
	}
	for _, name := range m.sortedNames() {
		a, transport := m[name], byte(textTransport)
		if a.baseType() == binaryType {
			transport = binaryTransport
		}
		add(name)
		add(a.DataType)
		encoded = append(encoded, transport)
		add(a.value())
	}
	sum := md5.Sum(encoded)
	return hex.EncodeToString(sum[:])
}

// digestOf returns the MD5 by which SDKs check a body.
func digestOf(body string) string {
	var piece [2 << 10]byte // spares a copy of the whole body on the heap
	hash := md5.New()
	for body != "" {
		n := copy(piece[:], body)
		hash.Write(piece[:n])
		body = body[n:]
	}
	return hex.EncodeToString(hash.Sum(piece[:0]))
}

// attributeFilter is the MessageAttributeNames of a receive.
type attributeFilter []string

func (f attributeFilter) wants(name string) bool {
	return slices.ContainsFunc(f, func(asked string) bool {
		prefix, isPrefix := strings.CutSuffix(asked, ".*")
		return asked == name || asked == "*" || isAll(asked) || isPrefix && strings.HasPrefix(name, prefix)
	})
}

// isAll also takes the spelling that Celery sends.
func isAll(name string) bool { return name == "All" || name == "ALL" }
