package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

type vhostSettings struct {
	Description      string `json:"description"`
	Tags             tags   `json:"tags"`
	DefaultQueueType string `json:"default_queue_type"`
	// Protected is nil if a request or a document says nothing of it, which leaves it as it is.
	Protected *flag `json:"protected_from_deletion,omitempty"`
}

// queueTypeAliases has RabbitMQ 3's word for no type, and the names of RabbitMQ's modules.
var queueTypeAliases = map[string]string{
	"undefined": "", "rabbit_classic_queue": queue.TypeClassic, "rabbit_quorum_queue": queue.TypeQuorum, "rabbit_stream_queue": queue.TypeStream,
}

func queueTypeNamed(name string) string {
	if meant, isAlias := queueTypeAliases[name]; isAlias {
		return meant
	}
	return name
}

// replacing returns the record that takes the place of one. For a new vhost, that has only a name.
func (s vhostSettings) replacing(v broker.VHost) broker.VHost {
	v.Description, v.Tags, v.DefaultQueueType = s.Description, s.Tags, queueTypeNamed(s.DefaultQueueType)
	if s.Protected != nil {
		v.Protected = bool(*s.Protected)
	}
	return v
}

type vhostDefinition struct {
	Name string `json:"name"`
	vhostSettings
	Metadata vhostSettings `json:"metadata"`
	Tracing  flag          `json:"tracing,omitempty"`
	// Limits is a copy that rabbitmqctl exports, as an object or as pairs. Only those in the parameters count.
	Limits json.RawMessage `json:"limits,omitempty"`
}

// defineVHost names protection only where it is on, so that importing an older export does not lift it.
func defineVHost(v broker.VHost) vhostDefinition {
	settings := vhostSettings{v.Description, v.Tags, cmp.Or(v.DefaultQueueType, queue.TypeClassic), nil}
	if v.Protected {
		settings.Protected = new(flag(true))
	}
	return vhostDefinition{Name: v.Name, vhostSettings: settings, Metadata: settings}
}

// merged takes each setting from wherever a version of RabbitMQ has put it. As there, the metadata wins.
func (d vhostDefinition) merged() vhostSettings {
	settings := vhostSettings{
		cmp.Or(d.Metadata.Description, d.Description), d.Metadata.Tags,
		cmp.Or(queueTypeNamed(d.Metadata.DefaultQueueType), d.DefaultQueueType), cmp.Or(d.Metadata.Protected, d.Protected),
	}
	if len(settings.Tags) == 0 {
		settings.Tags = d.Tags
	}
	return settings
}

type totals struct {
	lengths
	Scheduled        int64   `json:"messages_scheduled"`
	InStreams        int64   `json:"messages_in_streams" jsonschema:"the part of messages_ready, and of messages, that streams keep"`
	InStreamsDetails details `json:"messages_in_streams_details"`
}

func (t *trend) totals(scheduled int64) totals {
	return totals{t.lengths(), scheduled, t.now[inStreams], t.details(inStreams)}
}

type vhostView struct {
	Name string `json:"name"`
	vhostSettings
	Metadata     vhostSettings     `json:"metadata"`
	Tracing      bool              `json:"tracing"`
	ClusterState map[string]string `json:"cluster_state"`
	Shard        int               `json:"shard"`
	totals
	Sessions   int        `json:"mqtt_sessions"`
	InSessions int64      `json:"messages_in_mqtt_sessions"`
	Stats      vhostStats `json:"message_stats"`
}

func (c *call) viewVHost(v *broker.VHostInfo, wanted charts) vhostView {
	trend, settings := c.sampler.trend(wanted, observeVHost(*v)), defineVHost(v.VHost).Metadata
	settings.Protected = new(flag(v.Protected))
	return vhostView{
		v.Name, settings, settings, false, map[string]string{c.options.Node: "running"}, c.broker.Shard(),
		trend.totals(v.Scheduled), v.Sessions, v.InSessions, trend.vhostStats(),
	}
}

func listVHosts(c *call) (listing[vhostView], error) {
	vhosts, err := copyOf(c, func() ([]broker.VHostInfo, error) { return inspectVHosts(c.broker, c.vhosts(observer)), nil },
		func(v *broker.VHostInfo) label { return label{name: v.Name} })
	if err != nil {
		return listing[vhostView]{}, err
	}
	return listCharted(c, vhosts, c.viewVHost)
}

func getVHost(c *call) (vhostView, error) {
	wanted, chartsErr := c.charts()
	v, err := c.broker.VHost(c.vhost)
	return c.viewVHost(&v, wanted), cmp.Or(err, chartsErr)
}

type vhostRequest struct {
	vhostSettings
	OldDefaultQueueType string   `json:"defaultqueuetype" jsonschema:"an older spelling of default_queue_type"`
	Tracing             flag     `json:"tracing"`
	Shard               *integer `json:"shard,omitempty" jsonschema:"for a new vhost, which otherwise goes to the shard with the fewest"`
}

const noTracing = "ignored 'tracing': there is none, but an exchange can be watched with tail"

func putVHost(c *call, given vhostRequest) (stored, error) {
	c.editing.Lock()
	defer c.editing.Unlock()
	current, exists := c.broker.VHostSettings(c.vhost)
	if err := c.checkExistence(broker.Key{Kind: broker.KindVHost, VHost: c.vhost}, exists); err != nil {
		return false, err
	}
	if given.Protected != nil && bool(*given.Protected) != current.Protected {
		// RabbitMQ ignores it too, and a tool that writes back what it once read must not lift a protection.
		c.warn("ignored 'protected_from_deletion': POST or DELETE vhosts/{vhost}/deletion/protection changes it")
	}
	if given.Tracing {
		c.warn(noTracing)
	}
	current.Name, given.Protected = c.vhost, nil
	given.DefaultQueueType = cmp.Or(given.DefaultQueueType, given.OldDefaultQueueType)
	d := broker.Definitions{VHosts: []broker.VHost{given.replacing(current)}}
	if given.Shard != nil {
		if err := c.placeIn(&d, int(*given.Shard)); err != nil {
			return false, err
		}
	}
	// A token has the rights that it was issued with, and a stored user of its name must get none by it.
	if !exists && c.user.Token == nil {
		all := broker.Everything
		d.Permissions = []broker.Permission{{VHost: c.vhost, User: c.user.Name, Configure: all, Write: all, Read: all}}
	}
	return c.store(d)
}

// placeIn has the vhost of the path made in a shard, and refuses if it exists in another.
func (c *call) placeIn(d *broker.Definitions, shard int) error {
	switch now, exists := c.broker.Placement(c.vhost); {
	case exists && now.Shard != shard:
		return invalid("vhost '%s' is in shard %d, and only a move takes it to another", c.vhost, now.Shard)
	case exists:
	case c.isSharded():
		d.Placements = []broker.Placement{{VHost: c.vhost, Shard: shard}}
	case shard != 0:
		return invalid("there is no shard %d", shard)
	}
	return nil
}

func deleteVHost(c *call) (done, error) {
	_, err := remove(broker.KindVHost)(c)
	if errors.Is(err, fault.Precondition) {
		err = refusal{http.StatusPreconditionFailed, "precondition_failed", err.Error()}
	}
	return done{}, err
}

func setProtected(protected bool) func(*call) (done, error) {
	return func(c *call) (done, error) {
		c.editing.Lock()
		defer c.editing.Unlock()
		v, exists := c.broker.VHostSettings(c.vhost)
		if !exists {
			return done{}, errNotFound // it was deleted while the call waited
		}
		v.Protected = protected
		_, err := c.store(broker.Definitions{VHosts: []broker.VHost{v}})
		return done{}, err
	}
}
