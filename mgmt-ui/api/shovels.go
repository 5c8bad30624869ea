package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/shovel"
)

const shovelComponent, upstreamComponent = "shovel", "federation-upstream"

// Shovels runs those that the broker stores.
type Shovels interface {
	Statuses() []shovel.Status
	Sync()
	Restart(vhost, name string)
	Revive(vhost, name string)
}

type shovelView struct {
	Name      string `json:"name"`
	VHost     string `json:"vhost"`
	Type      string `json:"type"`
	Node      string `json:"node"`
	Timestamp string `json:"timestamp" jsonschema:"of the last change of state, in UTC"`
	State     string `json:"state" jsonschema:"stopped, starting, running or terminated"`
	Reason    string `json:"reason,omitempty" jsonschema:"why it has terminated"`
	Blocked   string `json:"blocked_status,omitempty" jsonschema:"running or blocked, while its state is running"`
	Forwarded int64  `json:"forwarded"`
	Remaining *int64 `json:"remaining,omitempty" jsonschema:"how many more it forwards before it deletes itself"`
	Creator   string `json:"user,omitempty" jsonschema:"whose rights its sides on this broker have"`

	SourceProtocol string  `json:"src_protocol"`
	SourceURI      string  `json:"src_uri" jsonschema:"without its login"`
	SourceQueue    string  `json:"src_queue,omitempty"`
	SourceExchange *string `json:"src_exchange,omitempty"`
	SourceKey      *string `json:"src_exchange_key,omitempty"`
	TargetProtocol string  `json:"dest_protocol"`
	TargetURI      string  `json:"dest_uri"`
	TargetQueue    string  `json:"dest_queue,omitempty"`
	TargetExchange *string `json:"dest_exchange,omitempty"`
	TargetKey      *string `json:"dest_exchange_key,omitempty"`
}

func (s shovelView) label() label { return label{s.VHost, s.Name} }

func (c *call) viewShovel(s shovel.Status) shovelView {
	const protocol = "amqp091"
	view := shovelView{
		Name: s.Name, VHost: s.VHost, Type: "dynamic", Node: c.options.Node, Timestamp: s.Since.UTC().Format(time.DateTime),
		State: string(s.State), Reason: s.Reason, Forwarded: s.Forwarded, Creator: s.Creator, SourceProtocol: protocol, TargetProtocol: protocol,
	}
	if s.State == shovel.Running || s.State == shovel.Blocked {
		view.State, view.Blocked = string(shovel.Running), string(s.State)
	}
	if s.Remaining >= 0 {
		view.Remaining = &s.Remaining
	}
	if config, _, err := shovel.Parse(s.Value); err == nil {
		from, to := &config.Source, &config.Target
		view.SourceURI, view.SourceQueue, view.SourceExchange, view.SourceKey = from.URI(), from.Queue, from.Exchange, from.Key
		view.TargetURI, view.TargetQueue, view.TargetExchange, view.TargetKey = to.URI(), to.Queue, to.Exchange, to.Key
	}
	return view
}

func shovels(c *call) []shovelView {
	sees := c.sees(observer)
	wanted := keep(c.options.Shovels.Statuses(), func(s shovel.Status) bool { return sees(s.VHost) && c.pathAllows("name", s.Name) })
	return convert(wanted, c.viewShovel)
}

// startedBy returns a shovel as it is stored once a user has started it, or why that user may not.
func startedBy(b *broker.Broker, user access.User, s broker.Shovel) (_ broker.Shovel, warnings []string, _ error) {
	config, warnings, err := shovel.Parse(s.Value)
	if err != nil {
		return s, nil, err
	}
	if config.NeedsAdministrator() && !user.Is(access.Administrator) {
		return s, nil, fault.AccessRefused.Errorf("only an administrator may start a shovel that has a host or a file in a URI, or dest-verbatim")
	}
	s.Creator, s.Stopped, s.Route = user.Name, false, config.Route()
	if user.Token != nil {
		s.Creator = ""
	}
	for _, vhost := range config.LocalVHosts() {
		if user.Token != nil {
			return s, nil, invalid("a side on this broker acts as a stored user, for longer than a token lasts: log in with a password, or give the URI a host and a login")
		}
		if !b.Principal(user.Name, vhost).Admitted() {
			warnings = append(warnings, fmt.Sprintf("the shovel can do nothing until user '%s' has a permission in vhost '%s'", user.Name, vhost))
		}
	}
	return s, warnings, nil
}

// start is startedBy for one shovel. Unlike an import, it cannot be about to give the missing permission.
func (c *call) start(s broker.Shovel) (broker.Shovel, error) {
	s, warnings, err := startedBy(c.broker, c.user, s)
	if err != nil {
		return s, err
	}
	config, _, _ := shovel.Parse(s.Value) // it has just passed
	for _, vhost := range config.LocalVHosts() {
		err = cmp.Or(err, c.broker.Principal(s.Creator, vhost).Admit())
	}
	if err := cmp.Or(err, shovel.CheckRoom(c.broker, s)); err != nil {
		return s, err
	}
	c.warn(warnings...)
	return s, nil
}

func putShovel(c *call, given parameterValue) (stored, error) {
	c.editing.Lock()
	defer c.editing.Unlock()
	_, exists := c.broker.Shovel(c.vhost, c.path("name"))
	if err := c.checkExistence(broker.Key{Kind: broker.KindShovel, VHost: c.vhost, Name: c.path("name")}, exists); err != nil {
		return false, err
	}
	s, err := c.start(broker.Shovel{VHost: c.vhost, Name: c.path("name"), Value: given.compact()})
	if err != nil {
		return false, err
	}
	defer c.options.Shovels.Revive(s.VHost, s.Name)
	return c.store(broker.Definitions{Shovels: []broker.Shovel{s}})
}

func deleteShovel(c *call) (done, error) {
	defer c.options.Shovels.Sync()
	return remove(broker.KindShovel)(c)
}

func (c *call) changeShovel(change func(broker.Shovel) (broker.Shovel, error)) (done, error) {
	c.editing.Lock()
	defer c.editing.Unlock()
	old, found := c.broker.Shovel(c.vhost, c.path("name"))
	if !found {
		return done{}, errNotFound
	}
	changed, err := change(old)
	if err != nil {
		return done{}, err
	}
	defer c.options.Shovels.Revive(old.VHost, old.Name)
	return done{}, c.administration().ReplaceShovel(old, &changed)
}

func startShovel(c *call) (done, error) { return c.changeShovel(c.start) }

func stopShovel(c *call) (done, error) {
	return c.changeShovel(func(s broker.Shovel) (broker.Shovel, error) {
		s.Stopped = true
		return s, nil
	})
}

// restartShovel leaves the creator as it is, and so must not start one that is stopped.
func restartShovel(c *call) (done, error) {
	s, found := c.broker.Shovel(c.vhost, c.path("name"))
	if !found {
		return done{}, errNotFound
	} else if s.Stopped {
		return done{}, invalid("the shovel is stopped: start it instead")
	}
	c.options.Shovels.Restart(s.VHost, s.Name)
	c.audit("shovel.restart", s.Name)
	return done{}, nil
}

// addShovel stores an imported shovel as stopped, unless the import has a starter. One that is stored already in the same form stays as it is.
func (t *translation) addShovel(p parameter, object string) (err error) {
	s := broker.Shovel{VHost: p.VHost, Name: p.Name, Value: p.compact(), Stopped: true}
	config, warnings, invalidity := shovel.Parse(s.Value)
	switch current, _ := t.broker.Shovel(s.VHost, s.Name); {
	case invalidity != nil:
		t.warn("ignored %s: %v", object, invalidity)
		return nil
	case !t.broker.OffersJobs():
		t.warn("ignored %s: shovels cannot be used until all of the cluster is upgraded", object)
		return nil
	case t.starter != nil:
		s, warnings, err = startedBy(t.broker, *t.starter, s)
	case isSameJSON(current.Value, s.Value):
		s = current
	default:
		s.Route = config.Route()
		warnings = append(warnings, "it is stored stopped, so that it takes no messages before you start it")
	}
	for _, warning := range warnings {
		t.warn("%s: %s", object, warning)
	}
	t.Shovels = append(t.Shovels, s)
	return err
}

func isSameJSON(a, b string) bool {
	var first, second any
	return json.Unmarshal([]byte(a), &first) == nil && json.Unmarshal([]byte(b), &second) == nil && reflect.DeepEqual(first, second)
}

func putUpstream(c *call, given parameterValue) (stored, error) {
	var upstream struct{ URI any }
	if json.Unmarshal(given.Value, &upstream) != nil || upstream.URI == nil || upstream.URI == "" {
		return false, invalid("Validation failed: an upstream needs a uri") // tools go by RabbitMQ's first two words
	}
	isNew, err := c.store(broker.Definitions{Upstreams: []broker.Upstream{{VHost: c.vhost, Name: c.path("name"), Value: given.compact()}}})
	if err == nil {
		c.warn("kept the upstream, which has no effect: CairnMQ has no federation, but it has shovels")
	}
	return isNew, err
}
