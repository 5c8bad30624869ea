package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/shovel"
	"github.com/cairnmq/cairnmq/queue"
)

// translation is a document in the broker's terms.
type translation struct {
	broker.Definitions
	warnings []string

	broker *broker.Broker
	importScope
	// vhosts and users are as the document has left them so far. It may name one twice, as a folder's files do.
	vhosts map[string]broker.VHost
	users  map[string]access.User
}

// importScope is what an import is asked beside its document.
type importScope struct {
	// into, unless empty, is the one vhost that gets everything.
	into string
	// starter, unless nil, is the user who starts the shovels.
	starter *access.User
}

func translate(d definitions, b *broker.Broker, scope importScope) (_ *translation, err error) {
	t := &translation{broker: b, importScope: scope, vhosts: map[string]broker.VHost{}, users: map[string]access.User{}}
	for _, key := range d.unknownLists {
		t.warn("ignored the unknown list '%s'", key)
	}
	if scope.into == "" {
		err = t.addAccounts(d)
	} else {
		t.confine(&d, scope.into)
	}
	for _, p := range d.Policies {
		t.addPolicy(p, broker.KindPolicy)
	}
	t.Queues = make([]broker.QueueDefinition, 0, len(d.Queues))
	for _, q := range d.Queues {
		err = cmp.Or(err, t.addQueue(q))
	}
	err = cmp.Or(err, t.addParameters(d.Parameters), t.addRoutes(d))
	if err == nil && scope.starter != nil {
		err = shovel.CheckRoom(b, t.Shovels...)
	}
	return t, err
}

func (t *translation) warn(format string, args ...any) {
	t.warnings = append(t.warnings, fmt.Sprintf(format, args...))
}

func (t *translation) confine(d *definitions, vhost string) {
	if n := len(d.Users) + len(d.VHosts) + len(d.Permissions) + len(d.TopicPermissions) + len(d.GlobalParameters); n > 0 {
		t.warn("ignored %d users, vhosts, permissions and global parameters: an import into one vhost takes none", n)
	}
	if v := t.vhost(vhost); d.Metadata != nil && d.Metadata.replacing(v).Protected && !v.Protected {
		t.warn("ignored 'protected_from_deletion': an import into one vhost leaves that vhost's settings as they are")
	}
	d.eachInVHost(func(its *string) bool {
		*its = vhost
		return true
	})
}

// vhost returns one as it will be. A new one has only its name.
func (t *translation) vhost(name string) broker.VHost {
	v, known := t.vhosts[name]
	if !known {
		v, _ = t.broker.VHostSettings(name)
		v.Name = name
		t.vhosts[name] = v
	}
	return v
}

func (t *translation) addAccounts(d definitions) error {
	limited := map[string]bool{}
	for _, p := range d.Parameters {
		limited[p.VHost] = limited[p.VHost] || p.Component == vhostLimitsComponent
	}
	for _, v := range d.VHosts {
		t.vhosts[v.Name] = v.merged().replacing(t.vhost(v.Name))
		t.VHosts = append(t.VHosts, t.vhosts[v.Name])
		if v.Tracing {
			t.warn("vhost '%s': %s", v.Name, noTracing)
		}
		if namesALimit := bytes.ContainsRune(v.Limits, '"'); namesALimit && !limited[v.Name] {
			t.warn("vhost '%s': ignored 'limits', which count only as a parameter of the component %s", v.Name, vhostLimitsComponent)
		}
	}
	for _, u := range d.Users {
		if err := t.addUser(u); err != nil {
			return err
		}
	}
	// These come after the permissions inside users, and so replace them.
	t.Permissions = append(t.Permissions, convert(d.Permissions, permission.record)...)
	t.TopicPermissions, t.Parameters = convert(d.TopicPermissions, topicPermission.record), convert(d.GlobalParameters, globalParameter.record)
	return nil
}

func (t *translation) addUser(u userDefinition) error {
	current, exists := t.users[u.Name]
	if !exists {
		current, exists = t.broker.User(u.Name)
	}
	current.Name = u.Name
	user, err := u.replacing(current, exists)
	if err != nil {
		return err
	}
	if u.Password == nil && u.PasswordHash == nil && user.Password.Hash != "" {
		t.warn("user '%s': kept the password, which RabbitMQ would remove: an empty password_hash removes it", u.Name)
	}
	if err := user.Password.Check(); err != nil {
		// RabbitMQ stores such a hash, and then refuses every password.
		t.warn("user '%s' has no password: %v", u.Name, err)
		user.Password = access.Password{Algorithm: access.SHA256}
	}
	for _, tag := range user.Tags {
		if meant := strings.ToLower(tag); meant != tag && access.TagWorks(meant) {
			t.warn("user '%s': kept the tag '%s', which has no effect unless it is spelt '%s'", u.Name, tag, meant)
		}
	}
	t.users[u.Name] = user
	t.Users, t.Limits = append(t.Users, user), append(t.Limits, u.Limits.records("", u.Name)...)
	if !exists {
		t.Permissions = append(t.Permissions, u.firstPermissions(u.Name)...)
	} else if len(u.Permissions) > 0 {
		t.warn("user '%s': %s", u.Name, notNew)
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
	t.warnings = append(t.warnings, record.RetryWarnings()...)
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
		case shovelComponent:
			err = t.addShovel(p, object)
		default:
			t.warn("ignored %s", object)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", object, describeMismatch(err))
		}
	}
	return nil
}

// addQueue takes the type from the arguments or the vhost alone, as RabbitMQ does. An application
// declares its queue with those arguments, and would be refused a queue of any other type.
func (t *translation) addQueue(q queueDefinition) error {
	const typeArgument = "x-queue-type"
	spec, object := q.spec(q.Name), fault.Object("queue", q.Name, q.VHost)
	if named, _ := spec.Arguments.Get(typeArgument).Text(); named == "undefined" { // which some versions of RabbitMQ 3.13 stored
		spec.Arguments = spec.Arguments.With(message.Field{Name: typeArgument, Value: message.String(queue.TypeClassic)})
		t.warn("%s: took the %s 'undefined' for classic", object, typeArgument)
	}
	if q.Exclusive {
		spec = spec.WithType(queue.TypeClassic)
		t.warn("%s: ignored 'exclusive', since no connection owns an imported queue", object)
	}
	actual := spec.WithDefaultType(cmp.Or(t.vhost(q.VHost).DefaultQueueType, queue.TypeClassic)).Type()
	if named := queueTypeNamed(q.Type); named != "" && named != actual {
		t.warn("%s: ignored the type '%s': by its argument %s, or else its vhost's default, it is %s", object, q.Type, typeArgument, actual)
	}
	t.warnings = append(t.warnings, broker.RetryWarnings(q.VHost, spec, message.Table{})...)
	attributes, err := q.SQS.set(q.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", object, err)
	}
	t.Queues = append(t.Queues, broker.QueueDefinition{VHost: q.VHost, Spec: spec, Attributes: attributes})
	return nil
}

func (t *translation) addRoutes(d definitions) error {
	t.Exchanges, t.Bindings = make([]broker.ExchangeDefinition, 0, len(d.Exchanges)), make([]broker.BindingDefinition, 0, len(d.Bindings))
	for _, x := range d.Exchanges {
		if x.Name == "" {
			t.warn("ignored %s: the name is reserved", fault.Object("exchange", x.Name, x.VHost))
			continue
		}
		t.Exchanges = append(t.Exchanges, broker.ExchangeDefinition{VHost: x.VHost, Spec: x.spec(x.Name)})
	}
	for _, b := range d.Bindings {
		object := func() string {
			return fmt.Sprintf("binding from '%s' to '%s' in vhost '%s'", b.Source, b.Destination, b.VHost)
		}
		toExchange := b.DestinationType == destinationType(true)
		switch {
		case b.DestinationType != destinationType(toExchange):
			return invalid("%s: destination_type is %.40q, and must be queue or exchange", object(), b.DestinationType)
		case b.Source == "", toExchange && b.Destination == "":
			t.warn("ignored the %s: the default exchange takes none", object())
		case strings.HasPrefix(b.Source, "amq.rabbitmq."):
			t.warn("ignored the %s: there are no log, trace or event exchanges", object())
		default:
			t.Bindings = append(t.Bindings, broker.BindingDefinition{VHost: b.VHost, Binding: broker.Binding{
				Source: b.Source, Destination: b.Destination, ToExchange: toExchange, Key: b.RoutingKey, Arguments: b.Arguments.Table,
			}})
		}
	}
	return nil
}
