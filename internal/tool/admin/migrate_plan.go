package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	exchanges "github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// migrationPlan is what a migration is to do. Its exported fields are what a script is told.
type migrationPlan struct {
	Warnings []string      `json:"warnings"`
	Queues   []sourceQueue `json:"queues"`
	Messages int64         `json:"messages"`

	definitions object
	listener    *url.URL
}

// sourceQueue is a queue of RabbitMQ's. Its counts are some seconds old.
type sourceQueue struct {
	VHost      string `json:"vhost"`
	Name       string `json:"name"`
	Type       string `json:"type"`
	Exclusive  bool   `json:"exclusive"`
	AutoDelete bool   `json:"auto_delete"`
	Messages   int64  `json:"messages"`
	Consumers  int    `json:"consumers"`
}

func (q sourceQueue) String() string { return fault.Object("queue", q.Name, q.VHost) }

func (c *Console) sourceQueues(ctx context.Context) (queues []sourceQueue, _ error) {
	err := c.call(ctx, route(http.MethodGet, "queues").where("columns", "vhost,name,type,exclusive,auto_delete,messages,consumers"), &queues)
	return queues, err
}

func (p *migrationPlan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// each returns the objects in one of the definitions' lists.
func (p *migrationPlan) each(list string) (objects []object) {
	items, _ := p.definitions[list].([]any)
	for _, item := range items {
		if one, isObject := item.(object); isObject {
			objects = append(objects, one)
		}
	}
	return objects
}

func (p *migrationPlan) drop(list string, unwanted func(object) bool) {
	kept := []any{}
	for _, one := range slices.DeleteFunc(p.each(list), unwanted) {
		kept = append(kept, one)
	}
	p.definitions[list] = kept
}

// nameIn returns an object's vhost, and one of its members.
func nameIn(one object, member string) [2]string {
	return [2]string{fmt.Sprint(one["vhost"]), fmt.Sprint(one[member])}
}

func (c *Console) planMigration(ctx context.Context, from *Console, m Migration) (*migrationPlan, error) {
	p := &migrationPlan{Warnings: []string{}, Queues: []sourceQueue{}}
	if err := c.call(ctx, route(http.MethodGet, "shovels"), nil); refusedWith(err, http.StatusNotFound) {
		return nil, errTooOld
	} else if err != nil {
		return nil, err
	}
	if from.URL == c.URL {
		return nil, errors.New("--from is the broker that is to get the messages: --api-url names that one")
	}
	exported, _, err := from.await(ctx, route(http.MethodGet, "definitions"), doing("Exporting"))
	if err == nil {
		err = decode(exported, &p.definitions)
	}
	var queues []sourceQueue
	if err == nil {
		queues, err = from.sourceQueues(ctx)
	}
	if err == nil {
		p.listener, err = m.listenerOf(ctx, from)
	}
	if err != nil {
		return nil, fmt.Errorf("RabbitMQ: %w", err)
	}
	p.dropUnknownExchanges()
	p.chooseQueues(queues)
	p.warnOfUnreadable(from.User)
	return p, p.keepOwnUser(ctx, c)
}

// dropUnknownExchanges leaves out those of plugins, any one of which would have the whole import refused.
func (p *migrationPlan) dropUnknownExchanges() {
	dropped := map[[2]string]bool{}
	p.drop("exchanges", func(x object) bool {
		name, kind := nameIn(x, "name"), fmt.Sprint(x["type"])
		described := fault.Object("exchange", name[1], name[0])
		if arguments, _ := x["arguments"].(object); kind == "x-delayed-message" {
			p.warn("%s: the messages that wait in it stay in RabbitMQ, and --follow moves them as they fall due", described)
			kind = fmt.Sprint(arguments["x-delayed-type"])
		}
		dropped[name] = !slices.Contains(exchanges.Types, kind)
		if dropped[name] {
			p.warn("left out %s, with its bindings: CairnMQ has no exchanges of the type '%s'", described, kind)
		}
		return dropped[name]
	})
	p.drop("bindings", func(b object) bool {
		return dropped[nameIn(b, "source")] || b["destination_type"] == "exchange" && dropped[nameIn(b, "destination")]
	})
}

func (p *migrationPlan) chooseQueues(queues []sourceQueue) {
	defined := map[[2]string]bool{}
	for _, q := range p.each("queues") {
		defined[nameIn(q, "name")] = true
	}
	for _, q := range queues {
		switch {
		case q.Type == "stream":
			p.warn("%v is a stream: it is made here, and its messages stay in RabbitMQ", q)
		case q.Exclusive || q.AutoDelete || !defined[[2]string{q.VHost, q.Name}]:
			// RabbitMQ would delete an auto-delete queue, with all that is left in it, if its shovel were interrupted.
			if q.Messages > 0 {
				p.warn("%v is temporary, and its %d messages stay in RabbitMQ", q, q.Messages)
			}
		default:
			if q.Consumers > 0 {
				p.warn("%v has %d consumers in RabbitMQ, which go on taking some of its messages", q, q.Consumers)
			}
			p.Queues, p.Messages = append(p.Queues, q), p.Messages+q.Messages
		}
	}
}

func (p *migrationPlan) warnOfUnreadable(user string) {
	settled := map[string]bool{}
	for _, permission := range p.each("permissions") {
		if name := nameIn(permission, "user"); name[1] == user {
			settled[name[0]] = true
		}
	}
	for _, q := range p.Queues {
		if !settled[q.VHost] {
			p.warn("user '%s' has no permission in RabbitMQ's vhost '%s', and needs one to read its messages", user, q.VHost)
			settled[q.VHost] = true
		}
	}
}

// keepOwnUser keeps the import from locking out the user who migrates, and gives that user the rights that the shovels need.
func (p *migrationPlan) keepOwnUser(ctx context.Context, c *Console) error {
	var held []object
	if err := c.call(ctx, route(http.MethodGet, "users", c.User, "permissions"), &held); err != nil {
		return err
	}
	p.drop("users", func(u object) bool {
		if u["name"] == c.User {
			p.warn("user '%s' runs the migration, and so keeps the password, the tags and the permissions that it has here", c.User)
		}
		return u["name"] == c.User
	})
	p.drop("permissions", func(permission object) bool { return permission["user"] == c.User })
	for _, vhost := range p.each("vhosts") {
		if !slices.ContainsFunc(held, func(permission object) bool { return permission["vhost"] == vhost["name"] }) {
			all := object{"vhost": vhost["name"], "user": c.User, "configure": ".*", "write": ".*", "read": ".*"}
			p.definitions["permissions"] = append(p.definitions["permissions"].([]any), all)
		}
	}
	return nil
}
