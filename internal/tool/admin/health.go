package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Probe fails unless a health check, which needs no login, passes. The path begins with a slash.
func (c *Console) Probe(ctx context.Context, path string) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+path, nil)
	if err != nil {
		return err
	}
	response, err := c.client.Do(r)
	if err != nil {
		return c.unanswered(err)
	}
	defer func() { _ = response.Body.Close() }()
	var said struct{ Status, Reason string }
	_ = json.NewDecoder(response.Body).Decode(&said) // what is no JSON has not passed
	if response.StatusCode != http.StatusOK || said.Status != "ok" {
		return errors.New(harmless(cmp.Or(said.Reason, fmt.Sprintf("the answer, HTTP %d, is not CairnMQ's", response.StatusCode))))
	}
	return c.say("ok")
}

// CheckNodes is ListNodes, and then fails if a node is down.
func (c *Console) CheckNodes(ctx context.Context) error {
	var down []string
	err := c.listNodes(ctx, func(m member) {
		if !m.Running {
			down = append(down, harmless(m.Name))
		}
	})
	if err == nil && len(down) > 0 {
		return fmt.Errorf("down: %s", strings.Join(down, ", "))
	}
	return err
}
