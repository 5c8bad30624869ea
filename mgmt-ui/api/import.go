package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/auth"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/fault"
	"github.com/cairnmq/cairnmq/internal/message"
)

// Import applies a definitions document, whole or not at all, and returns a warning for each thing that it ignores.
func Import(b *broker.Broker, document []byte) (warnings []string, err error) {
	var d definitions
	if err := decode(document, &d); err != nil {
		return nil, err
	}
	return d.applyTo(b, "")
}

// CheckDefinitions returns the error that Import would have for a document on any broker, as far as its form tells.
func CheckDefinitions(document []byte) error { return decode(document, new(definitions)) }

func importDefinitions(c *call, d definitions) (done, error) {
	c.editing.Lock()
	defer c.editing.Unlock()
	warnings, err := d.applyTo(c.broker, c.vhost)
	c.logins.prune()
	c.warn(warnings...)
	return done{}, err
}

func (d *definitions) UnmarshalJSON(text []byte) error {
	type plain definitions
	if err := json.Unmarshal(text, (*plain)(d)); err != nil {
		return err
	}
	given := glimpses(text)
	for key, value := range given {
		if _, known := jsonFields(reflect.TypeFor[definitions]())[key]; !known && value.filledArray {
			d.unknownLists = append(d.unknownLists, key)
		}
	}
	slices.Sort(d.unknownLists)
	return checkSpelling(given, reflect.TypeFor[definitions]())
}

// applyTo puts everything into one vhost, unless that is empty.
func (d definitions) applyTo(b *broker.Broker, vhost string) (warnings []string, err error) {
	var t translation
	for _, key := range d.unknownLists {
		t.warn("ignored the unknown list '%s'", key)
	}
	if vhost == "" {
		err = t.addAccounts(d, b)
	} else {
		if n := len(d.Users) + len(d.VHosts) + len(d.Permissions) + len(d.TopicPermissions) + len(d.GlobalParameters); n > 0 {
			t.warn("ignored %d users, vhosts, permissions and global parameters: an import into one vhost takes none", n)
		}
		d.eachInVHost(func(its *string) bool {
			*its = vhost
			return true
		})
	}
	for _, p := range d.Policies {
		t.addPolicy(p, broker.KindPolicy)
	}
	if err = cmp.Or(err, t.addParameters(d.Parameters), t.addTopology(d)); err != nil {
		return nil, err
	}
	switch _, err = b.Apply(t.Definitions); {
	case errors.Is(err, fault.NotFound), errors.Is(err, fault.AccessRefused):
		return nil, invalid("%v", err) // the fault is the document's, not the path's or the user's
	case err != nil:
		return nil, err
	}
	return t.warnings, nil
}

// translation is a document in the broker's terms.
type translation struct {
	broker.Definitions
	warnings []string
}

func (t *translation) warn(format string, args ...any) {
	t.warnings = append(t.warnings, fmt.Sprintf(format, args...))
}

func (t *translation) addAccounts(d definitions, b *broker.Broker) error {
	for _, v := range d.VHosts {
		current, _ := b.VHostSettings(v.Name)
		current.Name = v.Name
		t.VHosts = append(t.VHosts, v.merged().replacing(current))
	}
	t.Parameters = convert(d.GlobalParameters, globalParameter.record)
	t.Permissions, t.TopicPermissions = convert(d.Permissions, permission.record), convert(d.TopicPermissions, topicPermission.record)
	for _, u := range d.Users {
		user, err := u.user(b, u.Name)
		if err != nil {
			return err
		}
		for _, tag := range user.Tags {
			if meant := strings.ToLower(strings.TrimSpace(tag)); meant != tag && auth.TagWorks(meant) {
				t.warn("user '%s': kept the tag '%s', which has no effect unless it is spelt '%s'", u.Name, tag, meant)
			}
		}
		t.Users, t.Limits = append(t.Users, user), append(t.Limits, u.Limits.records("", u.Name)...)
	}
	return nil
}

func (t *translation) addPolicy(p policy, kind broker.Kind) {
	record, object := p.record(kind), fault.Object(string(kind), p.Name, p.VHost)
	for key := range p.Definition.All() {
		if !broker.PolicyKeyAccepted(key, record.Operator) {
			record.Definition = record.Definition.With(message.Field{Name: key})
			t.warn("%s: ignored the key '%s'", object, key)
		} else if !broker.PolicyKeyWorks(key) {
			t.warn("%s: kept the key '%s', which has no effect", object, key)
		}
	}
	if record.Definition.Empty() {
		t.warn("ignored %s: it has no key that applies", object)
		return
	}
	t.Policies = append(t.Policies, record)
}

func (t *translation) addParameters(parameters []parameter) error {
	for _, p := range parameters {
		var err error
		object := fault.Object(p.Component+" parameter", p.Name, p.VHost)
		switch p.Component {
		case operatorPolicyComponent:
			operator := policy{VHost: p.VHost, Name: p.Name}
			err = decodeObject(p.Value, &operator.policySettings)
			t.addPolicy(operator, broker.KindOperatorPolicy)
		case vhostLimitsComponent:
			var given limits
			err = json.Unmarshal(p.Value, &given)
			t.Limits = append(t.Limits, given.records(p.VHost, "")...)
		default:
			t.warn("ignored %s", object)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", object, describeMismatch(err))
		}
	}
	return nil
}

func (t *translation) addTopology(d definitions) error {
	for _, q := range d.Queues {
		spec := q.spec(q.Name)
		if q.Type != "" {
			spec = spec.WithType(q.Type)
		}
		t.Queues = append(t.Queues, broker.QueueDefinition{VHost: q.VHost, Spec: spec})
	}
	for _, x := range d.Exchanges {
		if strings.HasPrefix(x.Name, "amq.") || x.Name == "" {
			t.warn("ignored %s: the name is reserved", fault.Object("exchange", x.Name, x.VHost))
			continue
		}
		t.Exchanges = append(t.Exchanges, broker.ExchangeDefinition{VHost: x.VHost, Spec: x.spec(x.Name)})
	}
	for _, b := range d.Bindings {
		object := fmt.Sprintf("binding from '%s' to '%s' in vhost '%s'", b.Source, b.Destination, b.VHost)
		toExchange := b.DestinationType == destinationType(true)
		switch {
		case b.DestinationType != destinationType(toExchange):
			return invalid("%s: destination_type is %.40q, and must be queue or exchange", object, b.DestinationType)
		case b.Source == "":
			t.warn("ignored the %s: the default exchange takes none", object)
		case strings.HasPrefix(b.Source, "amq.rabbitmq."):
			t.warn("ignored the %s: there are no log, trace or event exchanges", object)
		default:
			t.Bindings = append(t.Bindings, broker.BindingDefinition{VHost: b.VHost, Binding: broker.Binding{
				Source: b.Source, Destination: b.Destination, ToExchange: toExchange, Key: b.RoutingKey, Arguments: b.Arguments.Table,
			}})
		}
	}
	return nil
}
