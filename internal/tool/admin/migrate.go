package admin

// A migration imports a RabbitMQ's definitions, and then has the broker run a shovel for each queue. The command only
// watches those. So the messages never pass through it, and however it ends, each is in one broker or the other, or both.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/dustin/go-humanize"
)

// Migration says which RabbitMQ to move in from, and how.
type Migration struct {
	// From is its management API, with the login. PasswordFile, unless empty, has the password.
	From, PasswordFile string
	// AMQP, unless empty, is its AMQP listener as this broker reaches it.
	AMQP string
	// CAFile is for its management API.
	CAFile         string
	DryRun, Follow bool
}

func (m Migration) console(like *Console) (*Console, error) {
	from, err := url.Parse(m.From)
	if err != nil || from.Host == "" || from.Scheme != "http" && from.Scheme != "https" {
		return nil, errors.New("--from: expected RabbitMQ's management API, as http://USER:PASSWORD@HOST:15672")
	}
	options := Options{User: "guest", Password: "guest", PasswordFile: m.PasswordFile, CAFile: m.CAFile, In: like.In, Out: like.Out, Err: like.Err}
	if from.User != nil {
		options.User = from.User.Username()
		options.Password, _ = from.User.Password()
	}
	from.User = nil
	options.URL = from.String()
	return New(options)
}

// Migrate copies a RabbitMQ's definitions, and then moves its messages. It may be run again.
func (c *Console) Migrate(ctx context.Context, m Migration) error {
	from, err := m.console(c)
	if err != nil {
		return err
	}
	plan, err := c.planMigration(ctx, from, m)
	if err != nil {
		return err
	}
	document, _ := json.Marshal(plan.definitions) // it came from JSON
	importing := route(http.MethodPost, "definitions").with(document)
	warnings, err := c.warningsOfImport(ctx, importing)
	if err != nil {
		return fmt.Errorf("the definitions cannot be imported: %w", err)
	}
	plan.Warnings = append(plan.Warnings, warnings...)
	for _, warning := range plan.Warnings {
		c.note("Warning: %s", warning)
	}
	summary, _ := json.Marshal(plan) // it has only texts and numbers
	if m.DryRun {
		return c.report(summary, "It would move about %s messages from %s queues. Nothing was changed.", humanize.Comma(plan.Messages), humanize.Comma(int64(len(plan.Queues))))
	}
	if _, _, err := c.await(ctx, importing, doing("Importing")); err != nil {
		return err
	}
	c.note("Imported the definitions. Moving about %s messages from %s queues.", humanize.Comma(plan.Messages), humanize.Comma(int64(len(plan.Queues))))
	return (&queueMover{Console: c, from: from, plan: plan, follow: m.Follow}).run(ctx)
}

func (c *Console) warningsOfImport(ctx context.Context, r request) ([]string, error) {
	r.path = append([]string{"dry-run"}, r.path...)
	answer, _, err := c.await(ctx, r, doing("Checking"))
	var result struct{ Warnings []string }
	if err == nil {
		err = decode(answer, &result)
	}
	return result.Warnings, err
}

// listenerOf returns the URL of a RabbitMQ's AMQP listener, with the login and without a vhost.
func (m Migration) listenerOf(ctx context.Context, from *Console) (*url.URL, error) {
	listener, err := url.Parse(m.AMQP)
	if m.AMQP == "" {
		listener, err = findListener(ctx, from)
	} else if err != nil || listener.Host == "" || listener.Scheme != "amqp" && listener.Scheme != "amqps" || strings.Trim(listener.Path, "/") != "" {
		err = errors.New("--from-amqp: expected amqp://HOST:PORT or amqps://HOST:PORT, with no vhost")
	}
	if err == nil && listener.User == nil {
		listener.User = url.UserPassword(from.User, from.Password)
	}
	return listener, err
}

// findListener takes TLS if the API has it, so the password is not sent in the clear unasked.
func findListener(ctx context.Context, from *Console) (*url.URL, error) {
	var overview struct {
		Listeners []struct {
			Protocol string
			Port     json.Number
		}
	}
	if err := from.call(ctx, route(http.MethodGet, "overview"), &overview); err != nil {
		return nil, err
	}
	api, _ := url.Parse(from.URL) // New has checked it
	scheme, protocol := "amqp", "amqp"
	if api.Scheme == "https" {
		scheme, protocol = "amqps", "amqp/ssl"
	}
	for _, l := range overview.Listeners {
		if l.Protocol == protocol {
			return &url.URL{Scheme: scheme, Host: net.JoinHostPort(api.Hostname(), l.Port.String())}, nil
		}
	}
	return nil, fmt.Errorf("%s names no listener for %s: give one with --from-amqp", from.URL, scheme)
}
