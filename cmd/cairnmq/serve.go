package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/server"
	"github.com/cairnmq/cairnmq/internal/server/memory"
)

// largestMessage keeps a message, and a commit that holds several, far below Pebble's limit.
const largestMessage = 512 << 20

const longestSession = 10 * 365 * 24 * time.Hour

type serveCommand struct {
	Config         string   `placeholder:"FILE" help:"TOML file whose keys are these flags. Flags and variables win over it."`
	DataDir        string   `default:"./cairnmq-data" placeholder:"DIR" help:"Folder for messages and definitions (default: ${default})."`
	MemoryLimit    byteSize `placeholder:"SIZE" help:"Memory ceiling of the process, such as 512MiB (default: 40% of RAM or of the cgroup's limit)."`
	DiskFreeLimit  byteSize `default:"256MiB" placeholder:"SIZE" help:"Free disk space below which publishers are blocked (default: ${default})."`
	MaxMessageSize byteSize `default:"16MiB" placeholder:"SIZE" help:"Largest message body (default: ${default})."`
	LogLevel       string   `default:"info" enum:"debug,info,warn,error" help:"Least level to log: ${enum}."`

	AMQP  string `name:"amqp" group:"Listeners" default:"localhost:5672" placeholder:"HOST:PORT" help:"Address for AMQP 0-9-1, or empty for none (default: ${default})."`
	AMQPS string `name:"amqps" group:"Listeners" placeholder:"HOST:PORT" help:"Address for AMQP 0-9-1 over TLS."`
	HTTP  string `name:"http" group:"Listeners" default:"localhost:15672" placeholder:"HOST:PORT" help:"Address for the web UI, the API, the long poll, SQS and metrics, or empty for none (default: ${default})."`
	HTTPS string `name:"https" group:"Listeners" placeholder:"HOST:PORT" help:"Address for the same over TLS."`
	MQTT  string `name:"mqtt" group:"Listeners" default:"localhost:1883" placeholder:"HOST:PORT" help:"Address for MQTT, or empty for none (default: ${default})."`
	MQTTS string `name:"mqtts" group:"Listeners" placeholder:"HOST:PORT" help:"Address for MQTT over TLS."`

	ProxyProtocolFrom []string `group:"Listeners" placeholder:"NETWORK" help:"Addresses or networks of proxies that name their clients by the PROXY protocol, with commas between."`

	MQTTAnonymousUser   string        `name:"mqtt-anonymous-user" group:"MQTT" placeholder:"NAME" help:"Let clients in without a login, as this user."`
	MQTTSessionExpiry   time.Duration `name:"mqtt-session-expiry" group:"MQTT" default:"168h" placeholder:"DURATION" help:"Longest that a session outlasts its connection (default: ${default})."`
	MQTTOfflineMessages int64         `name:"mqtt-offline-messages" group:"MQTT" default:"100000" placeholder:"N" help:"Most messages that wait for a client that is away (default: ${default})."`
	WSOrigins           []string      `name:"ws-origins" group:"MQTT" placeholder:"ORIGIN" help:"Other sites whose pages may connect to /ws, such as https://shop.example, with commas between."`

	TLSCert              string `group:"TLS" placeholder:"FILE" help:"The broker's certificate chain, in PEM. All three files are read again when they change."`
	TLSKey               string `group:"TLS" placeholder:"FILE" help:"Its private key, in PEM."`
	TLSClientCA          string `group:"TLS" placeholder:"FILE" help:"Authorities that clients' certificates are checked against, in PEM."`
	TLSRequireClientCert bool   `group:"TLS" help:"Refuse a TLS client that has no certificate."`

	Definitions     string `group:"Access" placeholder:"PATH" help:"Definitions to import at every start, or once in a cluster: a file as CairnMQ or RabbitMQ exports it, or a folder of them."`
	DefaultUser     string `group:"Access" placeholder:"NAME" help:"Administrator to create in place of guest, in a new data folder."`
	DefaultPassword string `group:"Access" placeholder:"PASSWORD" help:"That user's password. The variable and the file keep it out of process lists."`
	PublicMetrics   bool   `group:"Access" help:"Serve /metrics and /metrics/node without a login."`

	oauthFlags
	sqsFlags
	clusterFlags
}

func (c *serveCommand) checkCombinations() error {
	secure := c.AMQPS+c.HTTPS+c.MQTTS != ""
	switch {
	case c.DataDir == "":
		return errors.New("--data-dir is empty: name a folder")
	case !secure && c.AMQP+c.HTTP+c.MQTT == "":
		return errors.New("every listener is off: give --amqp, --amqps, --http, --https, --mqtt or --mqtts an address")
	case secure && (c.TLSCert == "" || c.TLSKey == ""):
		return errors.New("--amqps, --https and --mqtts need --tls-cert and --tls-key")
	case !secure && c.TLSCert+c.TLSKey+c.TLSClientCA != "":
		return errors.New("--tls-cert, --tls-key and --tls-client-ca secure nothing without --amqps, --https or --mqtts")
	case c.TLSRequireClientCert && c.TLSClientCA == "":
		return errors.New("--tls-require-client-cert needs --tls-client-ca")
	case (c.DefaultUser == "") != (c.DefaultPassword == ""):
		return errors.New("--default-user and --default-password go together: give both or neither")
	case c.MQTTSessionExpiry < time.Second || c.MQTTSessionExpiry > longestSession:
		return errors.New("--mqtt-session-expiry must be from 1s to 87600h")
	case c.MQTTOfflineMessages < 1:
		return errors.New("--mqtt-offline-messages must be 1 or more")
	}
	for _, origin := range c.WSOrigins {
		if _, err := path.Match(origin, ""); err != nil || strings.ContainsFunc(origin, unicode.IsSpace) || strings.Count(origin, "/") != 2*strings.Count(origin, "://") {
			return fmt.Errorf("--ws-origins: %q is not an origin such as https://shop.example or *.shop.example", origin)
		}
	}
	return nil
}

func (c *serveCommand) checkSizes() error {
	if c.MemoryLimit == 0 {
		limit, err := memory.DefaultLimit()
		if err != nil {
			return err
		}
		c.MemoryLimit = byteSize(limit)
	}
	if c.MemoryLimit < memory.MinLimit {
		return fmt.Errorf("--memory-limit: %v is below the minimum, %v", c.MemoryLimit, byteSize(memory.MinLimit))
	}
	// Half of the share for half-received messages, so that a largest message does not fill it alone.
	partials := byteSize(budget.Divide(int64(c.MemoryLimit)).Partials.Limit)
	if most := min(partials/2, largestMessage); c.MaxMessageSize > most {
		return fmt.Errorf("--max-message-size: %v is more than %v; it may be an eighth of --memory-limit, and %v at most",
			c.MaxMessageSize, most, byteSize(largestMessage))
	}
	return nil
}

// service is a single node, or a member of a cluster.
type service interface {
	Alarm() *alarm.Alarm
	Shares() *budget.Shares
	HeapLimit() int64
	ReloadTLS()
	WatchTLS(context.Context)
	Failed() <-chan struct{}
	Stop() error
}

func start(config server.Config) (service, error) {
	if config.Node != "" {
		return server.Join(config)
	}
	return server.Start(config)
}

// startUnlessStopped returns the context's error as soon as that ends, and the caller must then end the process.
// A recovery can take long and cannot be interrupted, but the store is safe against a crash at any point of it.
func startUnlessStopped(ctx context.Context, config server.Config) (service, error) {
	var running service
	done := make(chan error, 1)
	go func() {
		var err error
		running, err = start(config)
		done <- err
	}()
	select {
	case err := <-done:
		return running, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *serveCommand) Run(ctx context.Context) error {
	log, err := newLogger(c.LogLevel)
	if err != nil {
		return err
	}
	if err := cmp.Or(c.checkCombinations(), c.checkSizes()); err != nil {
		return err
	}
	config := server.Config{
		DataDir: c.DataDir, Version: version(), Log: log, LogLinesDropped: stderr.dropped.Load,
		AMQP: c.AMQP, AMQPS: c.AMQPS, HTTP: c.HTTP, HTTPS: c.HTTPS, MQTT: c.MQTT, MQTTS: c.MQTTS, PublicMetrics: c.PublicMetrics,
		MQTTAnonymousUser: c.MQTTAnonymousUser, MQTTSessionExpiry: c.MQTTSessionExpiry, MQTTOfflineMessages: c.MQTTOfflineMessages, WebSocketOrigins: c.WSOrigins,
		TLS:             server.TLS{CertFile: c.TLSCert, KeyFile: c.TLSKey, ClientCAFile: c.TLSClientCA, RequireClientCert: c.TLSRequireClientCert},
		DefinitionsFile: c.Definitions, DefaultUser: c.DefaultUser, DefaultPassword: c.DefaultPassword,
		MemoryLimit: int64(c.MemoryLimit), DiskFreeLimit: int64(c.DiskFreeLimit), MaxMessageSize: int64(c.MaxMessageSize),
	}
	config.DescriptorLimit, err = socket.DescriptorLimit()
	if err != nil {
		return err
	}
	config.Proxies, err = parseProxies(c.ProxyProtocolFrom)
	if err := cmp.Or(err, c.configure(&config), c.configureSQS(&config), c.configureOAuth(&config)); err != nil {
		return err
	}
	keepSpareProcessors()
	log.Info().Str("version", config.Version).Str("data_dir", c.DataDir).Stringer("memory_limit", c.MemoryLimit).Msg("starting")
	// This comes before the start, since a SIGHUP that nobody listens for ends the process.
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	running, err := startUnlessStopped(ctx, config)
	if err != nil && errors.Is(err, ctx.Err()) {
		log.Info().Msg("stopped before the start had finished")
		return nil
	} else if err != nil {
		return err
	}
	go memory.Watch(ctx, running.HeapLimit, running.Alarm(), running.Shares, log)
	go running.WatchTLS(ctx)
	log.Info().Msg("started")
	for serving := true; serving; {
		select {
		case <-reloads:
			running.ReloadTLS()
		case <-ctx.Done():
			serving = false
		case <-running.Failed():
			serving = false
		}
	}
	log.Info().Msg("stopping")
	if err := running.Stop(); err != nil {
		return err
	}
	log.Info().Msg("stopped")
	return nil
}
