package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
)

// exchangeName gives the default exchange the name that the API knows it by.
func exchangeName(name string) string { return cmp.Or(name, "amq.default") }

func (c *Console) exchangeRoute(method, name string, more ...string) request {
	return route(method, append([]string{"exchanges", c.VHost, exchangeName(name)}, more...)...)
}

type exchange struct {
	VHost, Name, Type, Policy string
	Durable, Internal         bool
	Scheduled                 int64 `json:"messages_scheduled"`
	Arguments                 object
}

// ListExchanges prints the exchanges whose names contain some text.
func (c *Console) ListExchanges(ctx context.Context, containing string) error {
	header := row{"VHOST", "NAME", "TYPE", "DURABLE", "INTERNAL", "SCHEDULED", "POLICY", "ARGUMENTS"}
	return list(c, c.named(ctx, "exchanges", containing), header, func(x exchange) row {
		return row{x.VHost, exchangeName(x.Name), x.Type, x.Durable, x.Internal, x.Scheduled, x.Policy, spell(x.Arguments)}
	})
}

// DeclareExchange creates an exchange, unless an equivalent one exists.
func (c *Console) DeclareExchange(ctx context.Context, d Declaration) error {
	body := object{"type": d.Type, "durable": true, "auto_delete": d.AutoDelete, "internal": d.Internal, "arguments": d.Arguments.object()}
	return c.change(ctx, c.exchangeRoute(http.MethodPut, d.Name).with(body), "Declared exchange '%s'.", d.Name)
}

// DeleteExchange deletes an exchange with its bindings.
func (c *Console) DeleteExchange(ctx context.Context, name string, ifUnused bool) error {
	return c.change(ctx, c.exchangeRoute(http.MethodDelete, name).where("if-unused", ifUnused), "Deleted exchange '%s'.", name)
}

// Explain prints where a message would go, and why.
func (c *Console) Explain(ctx context.Context, exchange, key string, headers Fields) error {
	var answer json.RawMessage
	r := c.exchangeRoute(http.MethodPost, exchange, "explain").with(object{"routing_key": key, "headers": headers.object()})
	if err := c.call(ctx, r, &answer); err != nil {
		return err
	}
	var explained struct {
		Queues []string
		Steps  []struct{ Text string }
	}
	if err := decode(answer, &explained); err != nil {
		return err
	}
	for i, step := range explained.Steps {
		if err := c.say("%d. %s", i+1, step.Text); err != nil {
			return err
		}
	}
	if len(explained.Queues) == 0 {
		return c.report(answer, "It reaches no queue.")
	}
	return c.report(answer, "It reaches: %s", strings.Join(explained.Queues, ", "))
}
