package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// harmless spells out what could move a terminal's cursor, reorder a line or hide in it.
func harmless(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if character := text[:size]; unicode.IsGraphic(r) && utf8.ValidString(character) {
			safe.WriteString(character)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(character), `"`))
		}
		text = text[size:]
	}
	return safe.String()
}

// harmlessJSON indents a document and escapes the same characters, which leaves its value as it was.
func harmlessJSON(document []byte, prefix string) (string, error) {
	var indented bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(document), prefix, "  "); err != nil {
		return "", decode(document, new(any))
	}
	return escapeUnprintable(indented.String()), nil
}

func escapeUnprintable(document string) string {
	var safe []byte
	for _, r := range document {
		if r == '\n' || unicode.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return string(safe)
}

func writeJSON(out io.Writer, document []byte) error {
	text, err := harmlessJSON(document, "")
	if err == nil {
		_, err = fmt.Fprintln(out, text)
	}
	return err
}

// say tells a person what was done. With --json it prints nothing, since a script has the exit code.
func (c *Console) say(format string, args ...any) error {
	if c.JSON {
		return nil
	}
	_, err := fmt.Fprintln(c.Out, harmless(fmt.Sprintf(format, args...)))
	return err
}

// report is say, for a command whose answer a script may want.
func (c *Console) report(answer []byte, format string, args ...any) error {
	if c.JSON {
		return writeJSON(c.Out, answer)
	}
	return c.say(format, args...)
}

// note ignores errors: a remark that cannot be shown is no reason to stop.
func (c *Console) note(format string, args ...any) {
	_, _ = fmt.Fprintln(c.Err, harmless(fmt.Sprintf(format, args...)))
}

type row = []any

func writeTable(out io.Writer, rows []row) error {
	var text strings.Builder
	for _, r := range rows {
		cells := make([]string, len(r))
		for i, value := range r {
			cells[i] = cmp.Or(harmless(fmt.Sprint(value)), "-")
		}
		text.WriteString(strings.Join(cells, "\t") + "\n")
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, text.String())
	return cmp.Or(err, table.Flush())
}

// tableRows is how many rows are lined up with each other, so that a backlog need not fit in memory.
const tableRows = 20_000

// list prints a listing as it arrives: as a table, or as a JSON array of the API's own objects.
func list[Item any](c *Console, listing pages, header row, describe func(Item) row) error {
	listing = c.counting(listing)
	if c.JSON {
		return c.listJSON(listing)
	}
	rows := []row{header}
	for page, err := range listing {
		if err != nil {
			return err
		}
		for _, document := range page {
			var item Item
			if err := decode(document, &item); err != nil {
				return err
			}
			rows = append(rows, describe(item))
		}
		if len(rows) >= tableRows {
			if err := writeTable(c.Out, rows); err != nil {
				return err
			}
			rows = rows[:0]
		}
	}
	return writeTable(c.Out, rows)
}

// listJSON leaves the array open if the listing fails, so that no script takes a part for the whole.
func (c *Console) listJSON(listing pages) error {
	separator, end := "[\n  ", "[]\n"
	for page, err := range listing {
		if err != nil {
			return err
		}
		var text strings.Builder
		for _, document := range page {
			item, err := harmlessJSON(document, "  ")
			if err != nil {
				return err
			}
			text.WriteString(separator + item)
			separator, end = ",\n  ", "\n]\n"
		}
		if _, err := io.WriteString(c.Out, text.String()); err != nil {
			return err
		}
	}
	_, err := io.WriteString(c.Out, end)
	return err
}

func seconds(d time.Duration) time.Duration { return d.Round(time.Second) }
