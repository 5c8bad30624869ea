package api

import (
	"cmp"
	"errors"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
)

type grantee struct {
	User  string `json:"user"`
	VHost string `json:"vhost"`
}

func (g grantee) label() label { return label{g.VHost, g.User} }

func (c *call) grantee() grantee { return grantee{c.path("user"), c.vhost} }

func (c *call) isAbout(user, vhost string) bool {
	return c.pathAllows("user", user) && c.pathAllows("vhost", vhost)
}

type rights struct {
	Configure string `json:"configure" required:"true"`
	Write     string `json:"write" required:"true"`
	Read      string `json:"read" required:"true"`
}

type permission struct {
	grantee
	rights
}

func definePermission(p broker.Permission) permission {
	return permission{grantee{p.User, p.VHost}, rights{p.Configure, p.Write, p.Read}}
}

func (p permission) record() broker.Permission {
	return broker.Permission{VHost: p.VHost, User: p.User, Configure: p.Configure, Write: p.Write, Read: p.Read}
}

type topicRights struct {
	Exchange string `json:"exchange" required:"true"`
	Write    string `json:"write" required:"true"`
	Read     string `json:"read" required:"true"`
}

type topicPermission struct {
	grantee
	topicRights
}

func defineTopicPermission(p broker.TopicPermission) topicPermission {
	return topicPermission{grantee{p.User, p.VHost}, topicRights{p.Exchange, p.Write, p.Read}}
}

func (p topicPermission) record() broker.TopicPermission {
	return broker.TopicPermission{VHost: p.VHost, User: p.User, Exchange: p.Exchange, Write: p.Write, Read: p.Read}
}

func permissions(c *call) []permission {
	return keep(convert(c.broker.Accounts().Permissions, definePermission), func(p permission) bool { return c.isAbout(p.User, p.VHost) })
}

func topicPermissions(c *call) []topicPermission {
	all := convert(c.broker.Accounts().TopicPermissions, defineTopicPermission)
	return keep(all, func(p topicPermission) bool { return c.isAbout(p.User, p.VHost) })
}

// listGrants is listOf for a path that may name a user, who must then exist.
func listGrants[View interface{ label() label }](find func(*call) []View) func(*call) (listing[View], error) {
	return func(c *call) (listing[View], error) {
		found, err := listViews(c, find)
		return found, cmp.Or(c.findUser(), err)
	}
}

func getTopicPermissions(c *call) ([]topicPermission, error) {
	found := topicPermissions(c)
	_, err := only(found)
	return found, err
}

// grant takes a missing vhost or user for a fault of the request, as RabbitMQ does.
func (c *call) grant(d broker.Definitions) (stored, error) {
	isNew, err := c.store(d)
	if errors.Is(err, fault.NotFound) {
		err = invalid("vhost_or_user_not_found")
	}
	return isNew, err
}

func putPermission(c *call, given rights) (stored, error) {
	return c.grant(broker.Definitions{Permissions: []broker.Permission{permission{c.grantee(), given}.record()}})
}

func putTopicPermission(c *call, given topicRights) (stored, error) {
	return c.grant(broker.Definitions{TopicPermissions: []broker.TopicPermission{topicPermission{c.grantee(), given}.record()}})
}

func deleteTopicPermissions(c *call) (done, error) {
	found, err := getTopicPermissions(c)
	for _, p := range found {
		err = cmp.Or(err, c.delete(broker.Key{Kind: broker.KindTopicPermission, VHost: p.VHost, User: p.User, Name: p.Exchange}))
	}
	return done{}, err
}
