package shovel

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

const (
	unlimited       = -1
	defaultPrefetch = 1000
	longestSetDelay = 24 * 60 * 60
)

// Config is the value of a shovel's parameter, checked.
type Config struct {
	Source, Target Side

	prefetch          int
	consumerArguments message.Table
	// deleteAfter is a number of messages, or unlimited. With emptiesQueue, the source's backlog takes its place.
	deleteAfter  int64
	emptiesQueue bool
	// reconnectDelay is 0 for a shovel that does not reconnect.
	reconnectDelay time.Duration

	setProperties              []propertySetter
	addsHistory, addsTimestamp bool
	// verbatim puts messages in the target's queue as they were in the source's.
	verbatim bool

	// unsupported, unless nil, is why the shovel can be stored and cannot run.
	unsupported error
}

// Side is a source or a target.
type Side struct {
	addresses []address
	// A source has a Queue, or an Exchange and perhaps a Key. A target may have neither, and then messages keep theirs.
	Queue          string
	Exchange, Key  *string
	queueArguments message.Table
	predeclared    bool
}

// URI returns the side's first, without its login and its options.
func (s *Side) URI() string { return s.addresses[0].String() }

func (s *Side) addressFor(attempt int) address { return s.addresses[attempt%len(s.addresses)] }

func (s *Side) bindingKey() string {
	if s.Key == nil {
		return ""
	}
	return *s.Key
}

func (c *Config) addresses() []address { return slices.Concat(c.Source.addresses, c.Target.addresses) }

// Route says from where to where the shovel moves messages, without any password.
func (c *Config) Route() string {
	return fmt.Sprintf("from %s to %s", c.Source.place(), c.Target.place())
}

func (s *Side) place() string {
	switch {
	case s.Queue != "":
		return fmt.Sprintf("queue '%s' at %s", s.Queue, s.URI())
	case s.Exchange != nil:
		return fmt.Sprintf("exchange '%s' at %s", *s.Exchange, s.URI())
	default:
		return s.URI()
	}
}

// NeedsAdministrator reports whether the shovel would have the broker call a host, read a file, or skip its checks of messages.
func (c *Config) NeedsAdministrator() bool {
	return c.verbatim || slices.ContainsFunc(c.addresses(), func(a address) bool { return !a.isLocal() || len(a.options) > 0 })
}

// LocalVHosts returns those in which the shovel acts with its creator's rights.
func (c *Config) LocalVHosts() (vhosts []string) {
	for _, a := range c.addresses() {
		if a.isLocal() {
			vhosts = append(vhosts, a.vhost)
		}
	}
	return vhosts
}

// Parse reads the value of RabbitMQ's parameter. Its errors are of the kind fault.Precondition. Like its warnings, they have no password.
func Parse(value string) (_ *Config, warnings []string, _ error) {
	p := newParameters(value)
	c := &Config{Source: Side{addresses: p.addresses("src-uri")}, Target: Side{addresses: p.addresses("dest-uri")}}
	for _, key := range []string{"src-protocol", "dest-protocol"} {
		if p.choice(key, "amqp091", "local", "amqp10") == "amqp10" {
			c.unsupported = errors.New("CairnMQ has no AMQP 1.0")
			return c, []string{"kept a shovel that cannot run: " + c.unsupported.Error()}, p.err
		}
	}
	p.readSide(&c.Source, "src-")
	p.readSide(&c.Target, "dest-")
	c.prefetch = int(p.integer(defaultPrefetch, math.MaxUint16, "src-prefetch-count", "prefetch-count"))
	if c.prefetch == 0 { // no limit, but that of memory
		c.prefetch = math.MaxUint16
	}
	c.consumerArguments = p.table("src-consumer-args")
	c.reconnectDelay = time.Duration(p.integer(1, longestSetDelay, "reconnect-delay")) * time.Second
	c.addsHistory, c.addsTimestamp = p.flag("dest-add-forward-headers", "add-forward-headers"), p.flag("dest-add-timestamp-header")
	c.verbatim = p.flag("dest-verbatim")
	c.readDeleteAfter(p)
	c.readProperties(p)
	if mode := p.choice("ack-mode", "on-confirm", "on-publish", "no-ack"); mode != "on-confirm" {
		p.warn("took the ack-mode '%s' for 'on-confirm', which loses nothing", mode)
	}
	p.ignore("src-consumer-name", "internal", "internal_owner")
	for _, key := range slices.Sorted(maps.Keys(p.unread)) {
		p.fail("'%.40s' is no key of a shovel", key)
	}
	c.checkCombinations(p)
	return c, p.warnings, p.err
}

func (p *parameters) readSide(s *Side, prefix string) {
	if queue := p.name(prefix + "queue"); queue != nil {
		s.Queue = *queue
	}
	s.Exchange, s.Key = p.name(prefix+"exchange"), p.name(prefix+"exchange-key")
	s.queueArguments, s.predeclared = p.table(prefix+"queue-args"), p.flag(prefix+"predeclared")
	if s.Queue != "" && s.Exchange != nil && *s.Exchange != "" {
		p.fail("give %squeue or %sexchange, not both", prefix, prefix)
	}
	if s.Queue != "" && s.Key != nil && *s.Key != "" {
		p.warn("ignored %sexchange-key, which is not for a queue", prefix)
	}
	if s.Queue != "" {
		s.Exchange, s.Key = nil, nil
	}
	if !s.queueArguments.Empty() && (s.Queue == "" || s.predeclared) {
		p.warn("ignored %squeue-args: the shovel declares no such queue", prefix)
	}
}

func (c *Config) readDeleteAfter(p *parameters) {
	c.deleteAfter = unlimited
	switch key, value := p.take("src-delete-after", "delete-after"); value {
	case nil, "never":
	case "queue-length":
		c.emptiesQueue = true
	default:
		n, isNumber := wholeNumber(value)
		if !isNumber {
			p.fail("%s must be never, queue-length or a number of messages", key)
		}
		c.deleteAfter = n
	}
}

func (c *Config) readProperties(p *parameters) {
	for name, value := range p.object("dest-publish-properties", "publish-properties") {
		if set := setterFor(name, value); set != nil {
			c.setProperties = append(c.setProperties, set)
		} else {
			p.fail("dest-publish-properties: '%.40s' is no property, or cannot have that value", name)
		}
	}
}

func (c *Config) checkCombinations(p *parameters) {
	isRemote := func(a address) bool { return !a.isLocal() }
	switch {
	case c.Source.Queue == "" && (c.Source.Exchange == nil || *c.Source.Exchange == ""):
		p.fail("give src-queue or src-exchange")
	case !c.verbatim:
	case c.Target.Queue == "" || slices.ContainsFunc(c.Target.addresses, isRemote):
		p.fail("dest-verbatim needs a dest-queue on this broker, with a dest-uri that has no host")
	case c.addsHistory || c.addsTimestamp || len(c.setProperties) > 0:
		p.fail("dest-verbatim changes nothing in a message, so it cannot add headers or set properties")
	}
}
