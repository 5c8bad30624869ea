package pattern

import "strings"

// Expand replaces variables in a pattern, such as {username}, with what matches
// their values literally. A variable may stand between \Q and \E.
func Expand(source string, values map[string]string) string {
	var expanded strings.Builder
	for quoting := false; source != ""; {
		length := 1
		switch {
		case strings.HasPrefix(source, `\E`):
			length, quoting = 2, false
		case strings.HasPrefix(source, `\Q`):
			length, quoting = 2, true
		case strings.HasPrefix(source, `\\`) && !quoting:
			length = 2
		case source[0] == '{':
			variable := source[:strings.IndexByte(source, '}')+1]
			if value, known := values[variable]; known {
				expanded.WriteString(quote(value, quoting))
				source = source[len(variable):]
				continue
			}
		}
		expanded.WriteString(source[:length])
		source = source[length:]
	}
	return expanded.String()
}

// quote escapes more than Go's QuoteMeta, since a hyphen has a meaning in a class, and a space after (?x).
func quote(value string, quoting bool) string {
	if quoting {
		return `\E` + quote(value, false) + `\Q`
	}
	var quoted []byte
	for _, b := range []byte(value) {
		switch {
		case b == 0:
			quoted = append(quoted, `\x00`...)
		case isAlphanumeric(b):
			quoted = append(quoted, b)
		default:
			quoted = append(quoted, '\\', b)
		}
	}
	return string(quoted)
}
