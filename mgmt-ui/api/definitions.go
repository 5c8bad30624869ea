package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"reflect"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// definitions is RabbitMQ's export. That of one vhost has only the last five lists, and names no vhost in them.
type definitions struct {
	RabbitVersion string `json:"rabbit_version"`
	product
	Users            objects[userDefinition]     `json:"users,omitzero"`
	VHosts           objects[vhostDefinition]    `json:"vhosts,omitzero"`
	Permissions      objects[permission]         `json:"permissions,omitzero"`
	TopicPermissions objects[topicPermission]    `json:"topic_permissions,omitzero"`
	GlobalParameters objects[globalParameter]    `json:"global_parameters,omitzero"`
	Parameters       objects[parameter]          `json:"parameters"`
	Policies         objects[policy]             `json:"policies"`
	Queues           objects[queueDefinition]    `json:"queues"`
	Exchanges        objects[exchangeDefinition] `json:"exchanges"`
	Bindings         objects[bindingDefinition]  `json:"bindings"`
	// Metadata is in RabbitMQ's export of one vhost.
	Metadata *vhostSettings `json:"metadata,omitempty"`

	// unknownLists has the keys of other lists in a document that was read.
	unknownLists []string
}

func (d *definitions) UnmarshalJSON(text []byte) error {
	type plain definitions
	if err := json.Unmarshal(text, (*plain)(d)); err != nil {
		return err
	}
	for key, value := range members(text) {
		if _, known := jsonFields(reflect.TypeFor[definitions]()).byName[key]; !known && arrayLength(value) > 0 {
			d.unknownLists = append(d.unknownLists, key)
		}
	}
	slices.Sort(d.unknownLists)
	d.unknownLists = slices.Compact(d.unknownLists)
	return checkSpelling(text, reflect.TypeFor[definitions]())
}

func (definitions) isLarge() {}

// size returns the bytes of the lists' arrays, and of the queues' SQS attributes.
func (d definitions) size() (bytes int64) {
	for _, q := range d.Queues {
		bytes += q.SQS.size()
	}
	return bytes + sizeOf(d.Users) + sizeOf(d.VHosts) + sizeOf(d.Permissions) + sizeOf(d.TopicPermissions) + sizeOf(d.GlobalParameters) +
		sizeOf(d.Parameters) + sizeOf(d.Policies) + sizeOf(d.Queues) + sizeOf(d.Exchanges) + sizeOf(d.Bindings)
}

// add appends another document's lists.
func (d *definitions) add(more definitions) {
	d.Users, d.VHosts = append(d.Users, more.Users...), append(d.VHosts, more.VHosts...)
	d.Permissions, d.TopicPermissions = append(d.Permissions, more.Permissions...), append(d.TopicPermissions, more.TopicPermissions...)
	d.GlobalParameters, d.Parameters = append(d.GlobalParameters, more.GlobalParameters...), append(d.Parameters, more.Parameters...)
	d.Policies, d.Queues = append(d.Policies, more.Policies...), append(d.Queues, more.Queues...)
	d.Exchanges, d.Bindings = append(d.Exchanges, more.Exchanges...), append(d.Bindings, more.Bindings...)
	d.Metadata, d.unknownLists = cmp.Or(more.Metadata, d.Metadata), append(d.unknownLists, more.unknownLists...)
}

type queueDefinition struct {
	Name  string `json:"name"`
	VHost string `json:"vhost,omitempty"`
	// Type is in some of RabbitMQ's exports. An import only compares it with the type that the queue gets.
	Type string `json:"type,omitempty"`
	queueSettings
	// Exclusive is in no export, but is in a document that someone made from the answer of /api/queues.
	Exclusive flag `json:"exclusive,omitempty"`
	// SQS is CairnMQ's own.
	SQS *sqsDefinition `json:"sqs,omitempty"`
}

type exchangeDefinition struct {
	Name  string `json:"name"`
	VHost string `json:"vhost,omitempty"`
	exchangeSettings
}

// A document's queues and exchanges are durable unless it says otherwise, as in RabbitMQ.
func (s *queueSettings) setDefaults() { s.Durable = true }

// objects is a list whose errors name the object.
type objects[T any] []T

func (o *objects[T]) UnmarshalJSON(text []byte) error {
	if *o != nil { // the first list would be lost
		return wrongType([]byte("array twice"), "one")
	}
	if text[0] != '[' {
		var none []json.RawMessage
		err := json.Unmarshal(text, &none) // which accepts null, and describes anything else
		*o = objects[T]{}
		return err
	}
	*o = make([]T, 0, arrayLength(text))
	for item := range parts(text) {
		i := len(*o)
		*o = (*o)[:i+1]
		into := any(&(*o)[i])
		if settings, ok := into.(interface{ setDefaults() }); ok {
			settings.setDefaults()
		}
		if err := decodeObject(item, into); err != nil {
			var known struct{ Name, User, Source string }
			_ = json.Unmarshal(item, &known) // whatever can be read helps
			return fmt.Errorf("object '%s', number %d of its list: %w", cmp.Or(known.Name, known.User, known.Source), i+1, describeMismatch(err))
		}
	}
	return nil
}

// decodeObject lets an object lack any member except a policy's pattern, without which it would apply to everything.
func decodeObject(text []byte, into any) error {
	err := cmp.Or(json.Unmarshal(text, into), checkSpelling(text, reflect.TypeOf(into).Elem()))
	if _, isPolicy := into.(interface{ isPolicy() }); isPolicy && err == nil {
		return checkRequired(text, []string{"pattern"})
	}
	return err
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "")

// checkSpelling refuses a key that is nearly a known one. Other unknown keys are ignored, since
// versions of RabbitMQ export many. But to ignore "routing-key" would silently bind with no key.
func checkSpelling(object []byte, of reflect.Type) error {
	fields := jsonFields(of)
	var misspelt, meant string // the first in alphabetical order
	for key := range members(object) {
		if _, known := fields.byName[key]; known || misspelt != "" && key > misspelt {
			continue
		}
		bare := withoutSeparators.Replace(key)
		for name := range fields.byName {
			if strings.EqualFold(bare, withoutSeparators.Replace(name)) {
				misspelt, meant = key, name
			}
		}
	}
	if misspelt != "" {
		return invalid("'%.40s' must be spelt '%s'", misspelt, meant)
	}
	return nil
}

func exportDefinitions(c *call) (definitions, error) {
	d, err := snapshot(c, c.export, func(d definitions) int64 { return d.size() + writerCost })
	if err == nil {
		c.offerDownload()
	}
	return d, err
}

func (c *call) offerDownload() {
	if name := c.query.Get("download"); name != "" {
		c.writer.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
}

func (c *call) export() (definitions, error) {
	all := c.broker.Export()
	d := definitions{
		RabbitVersion: rabbitMQVersion, product: c.product(),
		Parameters: defineParameters(all), Policies: definePolicies(all.Policies, broker.KindPolicy),
		Bindings: convert(all.Bindings, defineBinding),
		Queues: convert(all.Queues, func(q broker.QueueDefinition) queueDefinition {
			return queueDefinition{q.Name, q.VHost, "", queueSettings{flag(q.Durable), flag(q.AutoDelete), table{q.Arguments}}, false, defineSQS(q.Attributes)}
		}),
		Exchanges: convert(all.Exchanges, func(x broker.ExchangeDefinition) exchangeDefinition {
			settings := queueSettings{flag(x.Durable), flag(x.AutoDelete), table{x.Arguments}}
			return exchangeDefinition{x.Name, x.VHost, exchangeSettings{x.Type, settings, flag(x.Internal)}}
		}),
	}
	if c.vhost != "" {
		d.eachInVHost(func(vhost *string) bool {
			wanted := *vhost == c.vhost
			*vhost = ""
			return wanted
		})
	} else if c.partFor() == nil {
		d.setCatalog(all)
	}
	return d, nil
}

func (d *definitions) setCatalog(all broker.Definitions) {
	d.Users, d.VHosts = defineUsers(all), convert(all.VHosts, defineVHost)
	d.Permissions, d.TopicPermissions = convert(all.Permissions, definePermission), convert(all.TopicPermissions, defineTopicPermission)
	d.GlobalParameters = convert(all.Parameters, defineGlobalParameter)
}

// eachInVHost lets a function change the vhost of each object that a vhost's export has, or drop the object.
func (d *definitions) eachInVHost(visit func(vhost *string) (kept bool)) {
	d.Parameters = edit(d.Parameters, func(p *parameter) bool { return visit(&p.VHost) })
	d.Policies = edit(d.Policies, func(p *policy) bool { return visit(&p.VHost) })
	d.Queues = edit(d.Queues, func(q *queueDefinition) bool { return visit(&q.VHost) })
	d.Exchanges = edit(d.Exchanges, func(x *exchangeDefinition) bool { return visit(&x.VHost) })
	d.Bindings = edit(d.Bindings, func(b *bindingDefinition) bool { return visit(&b.VHost) })
}

func edit[T any](items []T, visit func(*T) (kept bool)) []T {
	kept := items[:0]
	for i := range items {
		if visit(&items[i]) {
			kept = append(kept, items[i])
		}
	}
	return kept
}
