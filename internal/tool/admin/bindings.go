package admin

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
)

type binding struct {
	VHost, Source, Destination string
	Type                       string `json:"destination_type"`
	Key                        string `json:"routing_key"`
	ID                         string `json:"properties_key"`
	Arguments                  object
}

// ListBindings prints the bindings.
func (c *Console) ListBindings(ctx context.Context) error {
	header := row{"VHOST", "SOURCE", "KEY", "TO", "DESTINATION", "ARGUMENTS"}
	return list(c, c.whole(ctx, c.inScope(http.MethodGet, "bindings")), header, func(b binding) row {
		return row{b.VHost, exchangeName(b.Source), b.Key, b.Type, b.Destination, spell(b.Arguments)}
	})
}

// Binding leads from an exchange to a queue, or to another exchange.
type Binding struct {
	Source, Destination, Key string
	ToExchange               bool
	Arguments                Fields
}

func (b Binding) String() string {
	return fmt.Sprintf("from '%s' to '%s' with key '%s'", b.Source, b.Destination, b.Key)
}

func (c *Console) bindingRoute(method string, b Binding, more ...string) request {
	kind := "q"
	if b.ToExchange {
		kind = "e"
	}
	return route(method, append([]string{"bindings", c.VHost, "e", exchangeName(b.Source), kind, b.Destination}, more...)...)
}

// Bind creates a binding, unless it exists.
func (c *Console) Bind(ctx context.Context, b Binding) error {
	body := object{"routing_key": b.Key, "arguments": b.Arguments.object()}
	return c.change(ctx, c.bindingRoute(http.MethodPost, b).with(body), "Declared the binding %v.", b)
}

// Unbind deletes the binding that has just this key and these arguments.
func (c *Console) Unbind(ctx context.Context, b Binding) error {
	var between []binding
	if err := c.call(ctx, c.bindingRoute(http.MethodGet, b), &between); err != nil {
		return err
	}
	for _, found := range between {
		if found.Key == b.Key && reflect.DeepEqual(found.Arguments, b.Arguments.object()) {
			return c.change(ctx, c.bindingRoute(http.MethodDelete, b, found.ID), "Deleted the binding %v.", b)
		}
	}
	return fmt.Errorf("there is no binding %s and these arguments", harmless(b.String()))
}
