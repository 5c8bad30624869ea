//go:build linux

// Measure takes the measurements that need a broker of their own: to read its
// memory or its CPU time, to kill it, or to treat it badly. Load and clients come
// from the package behind "cairnmq bench". docs/performance.md has the methods.
//
//	go run ./scripts/measure --help
//	go run ./scripts/measure hard
//	go run ./scripts/measure compare ./cairnmq-before
//
// The brokers listen on loopback, and their data goes under $TMPDIR, which should be on a disk.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Binary string `type:"existingfile" placeholder:"FILE" help:"The broker to measure. By default it is built from this tree."`

	Report    reportCommand    `cmd:"" help:"Make the figures of docs/performance.md again, and write them there."`
	Peers     peersCommand     `cmd:"" help:"Compare the broker with RabbitMQ, NATS JetStream and mosquitto."`
	Hard      hardCommand      `cmd:"" help:"Run hard clients, each beside a bystander, and judge the broker."`
	Compare   compareCommand   `cmd:"" help:"Compare the broker's rates with those of an earlier build."`
	Speed     speedCommand     `cmd:"" help:"Measure small flows, backlogs, the tail and a cluster against an earlier build, and a slow disk, random TTLs and the Go client."`
	Memory    memoryCommand    `cmd:"" help:"Read the memory of idle connections and of a backlog, and time a restart."`
	Scheduled scheduledCommand `cmd:"" help:"Time delays beside many messages that are due later."`
	Backlog   backlogCommand   `cmd:"" help:"Write a backlog, read it, and wait for the disk's space."`
	Growth    growthCommand    `cmd:"" help:"Show how cost grows with queues, bindings, bodies and acks."`
	Jobs      jobsCommand      `cmd:"" help:"Measure keys, limits and de-duplication against their targets."`
	Steering  steeringCommand  `cmd:"" help:"Measure named and recurring messages, searches and moves against their targets."`
	Failover  failoverCommand  `cmd:"" help:"Kill the leader of three nodes, and wipe a follower."`
	Shards    shardsCommand    `cmd:"" help:"Measure what shards spread over six nodes, whom a failure disturbs, and what idle shards cost."`
	Poll      pollCommand      `cmd:"" help:"Measure the long poll."`
	SQS       sqsCommand       `cmd:"" name:"sqs" help:"Compare SQS's API with the long poll, and with moto's server."`
	Groups    groupsCommand    `cmd:"" help:"Have 1,000 groups read one stream."`
	MQTTIdle  mqttIdleCommand  `cmd:"" name:"mqtt-idle" help:"Read the memory of idle MQTT subscribers."`
	API       apiCommand       `cmd:"" help:"Time the HTTP API with many queues, and with a backlog."`
	Soak      soakCommand      `cmd:"" help:"Watch memory, goroutines and disk under mixed traffic."`

	Bystander bystanderCommand `cmd:"" hidden:""`
}

func main() {
	var c commands
	command := kong.Parse(&c, kong.Name("measure"))
	command.FatalIfErrorf(run(command, c.Binary))
}

func run(command *kong.Context, binary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l := &launcher{binary: binary}
	defer l.cleanUp()
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run(l)
}

// launcher starts brokers, each on a new data folder.
type launcher struct {
	binary  string // empty until it has been built
	dir     string // empty until it is needed
	folders int
}

// tempPath returns a path in a folder that is removed at the end.
func (l *launcher) tempPath(name string) (_ string, err error) {
	if l.dir == "" {
		l.dir, err = os.MkdirTemp("", "cairnmq-measure")
	}
	return filepath.Join(l.dir, name), err
}

func (l *launcher) cleanUp() {
	if l.dir != "" {
		_ = os.RemoveAll(l.dir)
	}
}

// newBroker returns one that is not started yet.
func (l *launcher) newBroker(ctx context.Context, flags ...string) (*broker, error) {
	l.folders++
	dataDir, err := l.tempPath(fmt.Sprint("data", l.folders))
	if err := errors.Join(err, l.build(ctx)); err != nil {
		return nil, err
	}
	return &broker{binary: l.binary, dataDir: dataDir, flags: flags}, nil
}

// build makes the broker from the tree, unless there is one.
func (l *launcher) build(ctx context.Context) (err error) {
	if l.binary == "" {
		l.binary, err = l.buildIn(ctx, ".", "./cmd/cairnmq", "cairnmq")
	}
	return err
}

// measurement is work for a running broker. Its context, and so every client that it has dialled, ends when it returns.
type measurement func(context.Context, *broker) error

// each gives every measurement a new broker with default settings.
func (l *launcher) each(ctx context.Context, measurements ...measurement) (failures error) {
	for _, measure := range measurements {
		b, err := l.newBroker(ctx)
		if err != nil {
			return err
		}
		failures = errors.Join(failures, b.use(ctx, measure))
		if ctx.Err() != nil {
			break
		}
	}
	return failures
}
