package admin

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Tail prints the messages that pass an exchange and match a pattern, a line for
// each, until ctx ends or it has printed limit of them, if that is not 0.
func (c *Console) Tail(ctx context.Context, exchange, pattern string, limit uint) error {
	response, err := c.open(ctx, route(http.MethodGet, "exchanges", c.VHost, exchange, "tail").where("routing_key", pattern))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	c.note("Watching exchange '%s'.", exchange)
	for lines, printed := bufio.NewReader(response.Body), uint(0); limit == 0 || printed < limit; {
		line, err := lines.ReadBytes('\n')
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return errors.New("the broker ended the tail: it is stopping, the exchange was deleted, or the user may no longer read it")
		}
		if document, isMessage := bytes.CutPrefix(line, []byte("data: ")); isMessage {
			if err := c.printSeen(document); err != nil {
				return err
			}
			printed++
		} else if count, dropped := bytes.CutPrefix(line, []byte(": dropped ")); dropped {
			c.note("%s messages were missed: they came faster than they were read.", bytes.TrimSpace(count))
		}
	}
	return nil
}

func (c *Console) printSeen(document []byte) error {
	var m message
	if err := decode(document, &m); err != nil {
		return err
	}
	line := harmless(m.Key) + "\t" + harmless(m.preview())
	if c.JSON {
		line = escapeUnprintable(strings.TrimSpace(string(document)))
	}
	_, err := fmt.Fprintln(c.Out, line)
	return err
}
