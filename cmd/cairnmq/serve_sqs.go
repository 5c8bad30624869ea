package main

import (
	"errors"
	"net/url"
	"strings"

	"github.com/cairnmq/cairnmq/internal/server"
)

type sqsFlags struct {
	PublicURL        string `name:"public-url" group:"SQS" placeholder:"URL" help:"What the URLs of queues and of the web UI start with, such as https://mq.example (default: each request's scheme and host)."`
	SQSAnonymousUser string `name:"sqs-anonymous-user" group:"SQS" placeholder:"NAME" help:"Take made-up access keys, as this user in the vhost /. For development only."`
}

func (f *sqsFlags) configureSQS(config *server.Config) (err error) {
	if f.PublicURL+f.SQSAnonymousUser != "" && config.HTTP+config.HTTPS == "" {
		return errors.New("--public-url and --sqs-anonymous-user do nothing without --http or --https")
	}
	config.PublicURL, err = f.publicURL()
	if err != nil {
		return err
	}
	config.SQSAnonymousUser = f.SQSAnonymousUser
	if f.SQSAnonymousUser != "" {
		config.Log.Warn().Str("user", f.SQSAnonymousUser).Msg("--sqs-anonymous-user is set: SQS clients need no valid key to act as this user")
	}
	return nil
}

// publicURL takes no path, since clients expect that of a queue's URL to have exactly two segments.
// Its error does not quote the flag, which might hold a password.
func (f *sqsFlags) publicURL() (string, error) {
	if f.PublicURL == "" {
		return "", nil
	}
	given := strings.TrimSuffix(f.PublicURL, "/")
	u, err := url.Parse(given)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || given != u.Scheme+"://"+u.Host {
		return "", errors.New("--public-url: expected http://HOST[:PORT] or https://HOST[:PORT], with no login, path or query")
	}
	return given, nil
}
