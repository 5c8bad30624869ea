package api

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
)

type bindingSettings struct {
	RoutingKey string `json:"routing_key"`
	Arguments  table  `json:"arguments"`
}

type bindingDefinition struct {
	Source          string `json:"source"`
	VHost           string `json:"vhost,omitempty"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	bindingSettings
}

type bindingView struct {
	bindingDefinition
	PropertiesKey string `json:"properties_key"`
}

func destinationType(toExchange bool) string {
	if toExchange {
		return "exchange"
	}
	return "queue"
}

func defineBinding(b broker.BindingDefinition) bindingDefinition {
	return bindingDefinition{b.Source, b.VHost, b.Destination, destinationType(b.ToExchange), bindingSettings{b.Key, table{b.Arguments}}}
}

func viewBinding(b *broker.BindingDefinition) bindingView {
	return bindingView{defineBinding(*b), propertiesKey(b.Binding)}
}

// propertiesKey is RabbitMQ's, and tells a binding from the others between the same two ends.
func propertiesKey(b broker.Binding) string {
	if b.Arguments.Empty() {
		return cmp.Or(escapeKey(b.Key), "~")
	}
	return escapeKey(b.Key) + "~" + shortHash(b.Arguments)
}

func escapeKey(key string) string { return strings.ReplaceAll(url.QueryEscape(key), "~", "%7E") }

func shortHash(arguments message.Table) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, hashArguments(arguments)))
}

// longHash may stand for shortHash in a path. Clients of earlier releases have it, and it tells
// apart two bindings whose 32 bits of shortHash are the same.
func longHash(arguments message.Table) string {
	hash := sha256.Sum256([]byte(arguments.Sorted().Encoded()))
	return base64.RawURLEncoding.EncodeToString(hash[:9])
}

func implicitBinding(vhost, queue string) broker.BindingDefinition {
	return broker.BindingDefinition{VHost: vhost, Binding: broker.Binding{Destination: queue, Key: queue}}
}

func bindingLabel(b *broker.BindingDefinition) label { return label{b.VHost, b.Source} }

// listBindings makes a handler of a function that finds bindings.
func listBindings(find func(*call) ([]broker.BindingDefinition, error)) func(*call) (listing[bindingView], error) {
	return func(c *call) (listing[bindingView], error) {
		return list(c, func() ([]broker.BindingDefinition, error) { return find(c) }, bindingLabel, viewBinding)
	}
}

func listAllBindings(c *call) (listing[bindingView], error) {
	vhosts := c.vhosts(member)
	explicit, err := snapshot(c, func() ([]broker.BindingDefinition, error) { return gather(vhosts, c.broker.Bindings), nil }, sizeOf)
	if err != nil {
		return listing[bindingView]{}, err
	}
	return c.listWithImplicitBindings(vhosts, explicit)
}

func listBindingsFromExchange(c *call) (listing[bindingView], error) {
	if c.exchange() == "" {
		return c.listWithImplicitBindings(c.vhosts(member), nil)
	}
	return list(c, func() ([]broker.BindingDefinition, error) { return c.broker.BindingsFrom(c.vhost, c.exchange()) }, bindingLabel, viewBinding)
}

// listWithImplicitBindings puts each queue's binding to the default exchange ahead of its vhost's
// other bindings, which must be in order.
func (c *call) listWithImplicitBindings(vhosts []string, explicit []broker.BindingDefinition) (listing[bindingView], error) {
	queues, err := c.queuesOf(vhosts)
	if err != nil {
		return listing[bindingView]{}, err
	}
	merged := func(yield func(*broker.BindingDefinition) bool) {
		next, implicit := 0, new(broker.BindingDefinition)
		for q := range queues.items {
			for ; next < len(explicit) && explicit[next].VHost < q.VHost; next++ {
				if !yield(&explicit[next]) {
					return
				}
			}
			*implicit = implicitBinding(q.VHost, q.Name)
			if !yield(implicit) {
				return
			}
		}
		for ; next < len(explicit); next++ {
			if !yield(&explicit[next]) {
				return
			}
		}
	}
	return listFrom(c, source[broker.BindingDefinition]{merged, bindingLabel}, charts{},
		func(b *broker.BindingDefinition, _ charts) bindingView { return viewBinding(b) })
}

func bindingsToDestination(c *call) ([]broker.BindingDefinition, error) {
	ends := c.bindingEnds()
	bindings, err := c.broker.BindingsTo(c.vhost, ends.Destination, ends.ToExchange)
	if err == nil && !ends.ToExchange {
		bindings = slices.Insert(bindings, 0, implicitBinding(c.vhost, ends.Destination))
	}
	return bindings, err
}

// bindingsBetween finds none, and no error, if an end is missing.
func bindingsBetween(c *call) ([]broker.BindingDefinition, error) {
	bindings, _ := bindingsToDestination(c)
	source := c.bindingEnds().Source
	return keep(bindings, func(b broker.BindingDefinition) bool { return b.Source == source }), nil
}

func (c *call) bindingEnds() broker.Binding {
	queue := c.path("queue")
	return broker.Binding{Source: exchangeName(c.path("source")), Destination: cmp.Or(queue, c.exchange()), ToExchange: queue == ""}
}

func (c *call) findBinding() (broker.BindingDefinition, error) {
	bindings, _ := bindingsBetween(c)
	key, hash, _ := strings.Cut(c.path("properties_key"), "~")
	// Some clients escape the key for the path, as they should. Others do not, and the router has then unescaped it.
	if unescaped, err := url.QueryUnescape(key); err == nil {
		key = unescaped
	}
	bindings = keep(bindings, func(b broker.BindingDefinition) bool {
		if b.Key != key || b.Arguments.Empty() {
			return b.Key == key && hash == ""
		}
		return hash == shortHash(b.Arguments) || hash == longHash(b.Arguments)
	})
	if len(bindings) > 1 {
		choices := convert(bindings, func(b broker.BindingDefinition) string {
			return fmt.Sprintf("%s~%s for %s", escapeKey(key), longHash(b.Arguments), valueOf(table{b.Arguments}).Value)
		})
		return broker.BindingDefinition{}, invalid("%d bindings have this key: use %s", len(bindings), strings.Join(choices, ", or "))
	}
	return only(bindings)
}

func getBinding(c *call) (bindingView, error) {
	b, err := c.findBinding()
	return viewBinding(&b), err
}

func bind(c *call, settings bindingSettings) (created, error) {
	b := c.bindingEnds()
	b.Key, b.Arguments = settings.RoutingKey, settings.Arguments.Table
	_, err := c.act(func(s *broker.Session) error { return s.Topology.Bind(b) })
	if err == nil {
		// QueryEscape takes a colon too, which in a relative reference would end a scheme.
		destination := strings.ReplaceAll(url.QueryEscape(b.Destination), "+", "%20")
		c.writer.Header().Set("Location", destination+"/"+url.QueryEscape(propertiesKey(b)))
	}
	return created{}, err
}

func unbind(c *call) (done, error) {
	b, err := c.findBinding()
	if err != nil {
		return done{}, err
	}
	return c.act(func(s *broker.Session) error { return s.Topology.Unbind(b.Binding) })
}
