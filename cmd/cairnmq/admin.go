package main

import (
	"context"
	"os"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

// brokerFlags are common to the admin commands.
type brokerFlags struct {
	APIURL       string `name:"api-url" group:"Broker" env:"CAIRNMQ_API_URL" default:"http://127.0.0.1:15672" placeholder:"URL" help:"The broker's HTTP listener (default: ${default})."`
	User         string `group:"Broker" env:"CAIRNMQ_USER" default:"guest" placeholder:"NAME" help:"User to log in as (default: ${default})."`
	Password     string `group:"Broker" env:"CAIRNMQ_PASSWORD" default:"guest" placeholder:"PASSWORD" help:"That user's password. The variable and the file keep it out of process lists."`
	PasswordFile string `group:"Broker" env:"CAIRNMQ_PASSWORD_FILE" placeholder:"FILE" help:"File that holds the password, in place of --password."`
	CACert       string `group:"Broker" env:"CAIRNMQ_CA_CERT" placeholder:"FILE" help:"Authorities to trust for https in place of the system's, in PEM."`
	ClientCert   string `group:"Broker" env:"CAIRNMQ_CLIENT_CERT" placeholder:"FILE" help:"Certificate for a broker that requires one, in PEM."`
	ClientKey    string `group:"Broker" env:"CAIRNMQ_CLIENT_KEY" placeholder:"FILE" help:"Its private key, in PEM."`
	JSON         bool   `help:"Print JSON, for scripts."`
}

func (f *brokerFlags) console(vhost string) (*admin.Console, error) {
	return admin.New(admin.Options{
		URL: f.APIURL, User: f.User, Password: f.Password, PasswordFile: f.PasswordFile,
		CAFile: f.CACert, CertFile: f.ClientCert, KeyFile: f.ClientKey,
		VHost: vhost, JSON: f.JSON, In: os.Stdin, Out: os.Stdout, Err: os.Stderr,
	})
}

// vhostFlags are for the commands that act on one vhost.
type vhostFlags struct {
	brokerFlags
	VHost string `name:"vhost" env:"CAIRNMQ_VHOST" default:"/" placeholder:"NAME" help:"Vhost to act on (default: ${default})."`
}

// ProvideConsole is how kong finds the argument of a command's Run, and of its sub-commands'.
func (f *vhostFlags) ProvideConsole() (*admin.Console, error) { return f.console(f.VHost) }

type statusCommand struct{ brokerFlags }

func (c *statusCommand) Run(ctx context.Context) error {
	console, err := c.console("")
	if err != nil {
		return err
	}
	return console.Status(ctx)
}

type healthCommand struct {
	brokerFlags
	Live     bool          `xor:"probe" help:"Ask only whether the process works, as /healthz does."`
	CaughtUp bool          `xor:"probe" help:"Also ask whether this node of a cluster votes, and is in step."`
	Timeout  time.Duration `default:"10s" placeholder:"DURATION" help:"How long to wait for the answer (default: ${default})."`
}

func (c *healthCommand) Run(ctx context.Context) error {
	console, err := c.console("")
	if err != nil {
		return err
	}
	path := "/readyz"
	if c.Live {
		path = "/healthz"
	} else if c.CaughtUp {
		path += "?caught-up"
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return console.Probe(ctx, path)
}

type auditCommand struct {
	brokerFlags
	Text  string `arg:"" optional:"" help:"Only entries whose action, user, object or address contains this."`
	Limit uint   `default:"50" placeholder:"N" help:"The most to show, or 0 for all (default: ${default})."`
}

func (c *auditCommand) Run(ctx context.Context) error {
	console, err := c.console("")
	if err != nil {
		return err
	}
	return console.ListAudit(ctx, c.Text, c.Limit)
}
