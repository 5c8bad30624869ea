package api

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
)

type connection struct {
	broker.ConnectionInfo
	client broker.Client
}

type peer struct {
	PeerHost string `json:"peer_host"`
	PeerPort int    `json:"peer_port"`
}

func peerAt(address netip.AddrPort) peer { return peer{address.Addr().String(), int(address.Port())} }

type connectionView struct {
	Name         string `json:"name"`
	ProvidedName string `json:"user_provided_name,omitempty"`
	ShownName    string `json:"shown_name" jsonschema:"user_provided_name, or else name"`
	User         string `json:"user"`
	VHost        string `json:"vhost"`
	Node         string `json:"node"`
	Type         string `json:"type"`
	State        string `json:"state"`
	Protocol     string `json:"protocol"`
	Mechanism    string `json:"auth_mechanism"`
	TLS          bool   `json:"ssl"`
	Host         string `json:"host"`
	Port         int    `json:"port"`
	peer
	Properties      table   `json:"client_properties"`
	ConnectedAt     int64   `json:"connected_at"`
	Heartbeat       int     `json:"timeout"`
	FrameMax        int     `json:"frame_max"`
	ChannelMax      int     `json:"channel_max"`
	Channels        int     `json:"channels"`
	Received        int64   `json:"recv_oct"`
	ReceivedDetails details `json:"recv_oct_details"`
	Sent            int64   `json:"send_oct"`
	SentDetails     details `json:"send_oct_details"`
	ClientID        string  `json:"client_id,omitempty"`
	Dropped         int64   `json:"messages_dropped,omitempty"`
}

// providedName is what the client calls itself, if anything.
func providedName(c *broker.ConnectionInfo) string {
	name, _ := c.Properties.Get("connection_name").Text()
	return cmp.Or(name, c.ClientID)
}

// shownName is what people know a connection by. Unlike its name, it need not be unique.
func shownName(c *broker.ConnectionInfo) string { return cmp.Or(providedName(c), c.Name) }

func (c *call) viewConnection(one *connection) connectionView {
	trend := c.sampler.trend(charts{}, observeConnection(&one.ConnectionInfo))
	view := connectionView{
		one.Name, providedName(&one.ConnectionInfo), shownName(&one.ConnectionInfo), one.User, one.VHost, c.options.Node,
		"network", "running", one.Protocol, one.Mechanism, one.TLS,
		one.Local.Addr().String(), int(one.Local.Port()), peerAt(one.Peer), table{one.Properties},
		one.ConnectedAt.UnixMilli(), int(one.Heartbeat.Seconds()), one.FrameMax, one.ChannelMax, one.Channels,
		one.BytesReceived, trend.details(flowIn), one.BytesSent, trend.details(flowOut), one.ClientID, one.Dropped,
	}
	if one.Blocked {
		view.State = "blocked"
	}
	return view
}

func (c *call) checkWatchable(user string) error {
	if !c.mayWatch(user) {
		return fault.AccessRefused.Errorf("User not authorised to access object")
	}
	return nil
}

func (c *call) namedConnection(name string) ([]connection, error) {
	client := c.broker.Client(name)
	if client == nil {
		return nil, errNotFound
	}
	info := client.Describe()
	return []connection{{info, client}}, c.checkWatchable(info.Owner())
}

// connections returns those that the path names and the user may see.
func (c *call) connections() (found []connection, err error) {
	if name := c.path("connection"); name != "" {
		return c.namedConnection(name)
	}
	for _, client := range c.broker.Clients() {
		if info := client.Describe(); c.mayWatch(info.Owner()) && c.pathAllows("vhost", info.VHost) && c.pathAllows("user", info.User) {
			found = append(found, connection{info, client})
		}
	}
	if c.pathAllows("user", c.user.Name) {
		return found, nil
	}
	return found, c.checkWatchable(c.path("user"))
}

func listConnections(c *call) (listing[connectionView], error) {
	total, wanted := 0, strings.ToLower(c.query.Get("contains"))
	listed, err := list(c, func() ([]connection, error) {
		found, err := c.connections()
		total = len(found)
		return keep(found, func(one connection) bool { return wanted == "" || one.mentions(wanted) }), err
	}, func(one *connection) label { return label{one.VHost, one.Name} }, c.viewConnection)
	if listed.paging != nil {
		listed.paging.TotalCount = total
	}
	return listed, err
}

// mentions reports whether either of a connection's names, or its user's, contains a text that is in lower case.
func (one *connection) mentions(text string) bool {
	return slices.ContainsFunc([]string{providedName(&one.ConnectionInfo), one.Name, one.User}, func(name string) bool {
		return strings.Contains(strings.ToLower(name), text)
	})
}

func closeConnections(c *call) (done, error) {
	found, err := c.connections()
	if err != nil {
		return done{}, err
	}
	// A token's holder and a stored user may have one name, and neither may close the other's connections.
	ofOthers := !c.pathAllows("user", c.user.Name) || slices.ContainsFunc(found, func(one connection) bool { return one.Owner() != c.user.ID() })
	if ofOthers && !c.user.Is(access.Administrator) {
		return done{}, requireTag(c.user, access.Administrator)
	}
	c.audit("connection.close", cmp.Or(c.path("connection"), "all of user '"+c.path("user")+"'"))
	for _, one := range found {
		one.client.Disconnect(cmp.Or(c.request.Header.Get("X-Reason"), "Closed via management plugin"))
	}
	return done{}, nil
}
