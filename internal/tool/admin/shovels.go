package admin

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// shovel is one as its status has it.
type shovel struct {
	VHost, Name, State, Reason string
	Blocked                    string `json:"blocked_status"`
	Forwarded                  int64
	Remaining                  *int64
	SourceURI                  string `json:"src_uri"`
	SourceQueue                string `json:"src_queue"`
	SourceExchange             string `json:"src_exchange"`
	TargetURI                  string `json:"dest_uri"`
	TargetQueue                string `json:"dest_queue"`
	TargetExchange             string `json:"dest_exchange"`
}

func (s shovel) state() string {
	if s.Blocked == "blocked" {
		return s.Blocked
	}
	return s.State
}

// ListShovels prints the shovels, with their states.
func (c *Console) ListShovels(ctx context.Context) error {
	header := row{"VHOST", "NAME", "STATE", "FORWARDED", "FROM", "TO", "REASON"}
	return list(c, c.whole(ctx, c.inScope(http.MethodGet, "shovels")), header, func(s shovel) row {
		from, to := s.SourceURI+" "+s.SourceQueue+s.SourceExchange, s.TargetURI+" "+s.TargetQueue+s.TargetExchange
		return row{s.VHost, s.Name, s.state(), s.Forwarded, from, strings.TrimSpace(to), s.Reason}
	})
}

// escapeVHost also escapes an @, which a shovel's URI may have only after its login.
func escapeVHost(name string) string { return strings.ReplaceAll(url.PathEscape(name), "@", "%40") }

// LocalURI is how a shovel names a vhost of its own broker.
func LocalURI(vhost string) string { return "amqp:///" + escapeVHost(vhost) }

func putShovel(vhost, name string, value object) request {
	return route(http.MethodPut, "parameters", "shovel", vhost, name).with(object{"value": value})
}

// SetShovel creates or replaces a shovel, and starts it. Of the texts, which are by RabbitMQ's keys, the empty ones are left out.
func (c *Console) SetShovel(ctx context.Context, name string, texts map[string]string, more Fields) error {
	value := object{}
	for key, text := range texts {
		if text != "" {
			value[key] = text
		}
	}
	maps.Copy(value, more.object())
	return c.change(ctx, putShovel(c.VHost, name, value), "Started shovel '%s'.", name)
}

// StartShovel starts one that is stopped, and has one that has failed try again at once.
func (c *Console) StartShovel(ctx context.Context, name string) error {
	return c.change(ctx, route(http.MethodPost, "shovels", "vhost", c.VHost, name, "start"), "Started shovel '%s'.", name)
}

// StopShovel stops a shovel, and keeps it.
func (c *Console) StopShovel(ctx context.Context, name string) error {
	return c.change(ctx, route(http.MethodPost, "shovels", "vhost", c.VHost, name, "stop"), "Stopped shovel '%s'.", name)
}

func deleteShovel(vhost, name string) request {
	return route(http.MethodDelete, "parameters", "shovel", vhost, name)
}

// DeleteShovel stops a shovel, and forgets it.
func (c *Console) DeleteShovel(ctx context.Context, name string) error {
	return c.change(ctx, deleteShovel(c.VHost, name), "Deleted shovel '%s'.", name)
}
