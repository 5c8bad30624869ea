// Some authorities have issued certificates with negative serial numbers, which RabbitMQ accepts and Go by default does not.
//go:debug x509negativeserial=1

// Command cairnmq is the CairnMQ message broker, and its tools.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Serve   serveCommand   `cmd:"" help:"Run the broker."`
	Demo    demoCommand    `cmd:"" help:"Run a temporary broker with a small shop on it, to try the web UI."`
	Bench   benchCommand   `cmd:"" help:"Measure any AMQP 0-9-1 or MQTT broker."`
	Version versionCommand `cmd:"" help:"Print the version."`

	Status      statusCommand      `cmd:"" help:"Show how a broker is doing."`
	Health      healthCommand      `cmd:"" help:"Fail unless a broker takes clients. It needs no login."`
	Queues      queuesCommand      `cmd:"" help:"List, declare, delete, purge, pause and resume queues."`
	Exchanges   exchangesCommand   `cmd:"" help:"List, declare and delete exchanges."`
	Bindings    bindingsCommand    `cmd:"" help:"List, declare and delete bindings."`
	Groups      groupsCommand      `cmd:"" help:"List, move and delete a stream's consumer groups."`
	Vhosts      vhostsCommand      `cmd:"" help:"List, add, delete and protect vhosts."`
	Policies    policiesCommand    `cmd:"" help:"List, set and delete policies."`
	Shovels     shovelsCommand     `cmd:"" help:"Move messages between brokers or vhosts, for as long as they come."`
	Users       usersCommand       `cmd:"" help:"Manage users and their permissions."`
	Publish     publishCommand     `cmd:"" help:"Publish a message: now, later, or again and again."`
	Peek        peekCommand        `cmd:"" help:"Show and search a queue's messages without taking them."`
	Tail        tailCommand        `cmd:"" help:"Show messages as they pass an exchange."`
	Move        moveCommand        `cmd:"" help:"Move some or all of a queue's messages to a queue or an exchange."`
	Delete      deleteCommand      `cmd:"" help:"Delete some or all of a queue's messages."`
	Retry       retryCommand       `cmd:"" help:"Deliver messages now that wait for a retry."`
	Replay      replayCommand      `cmd:"" help:"Send dead letters back to the queues where they died."`
	Tasks       tasksCommand       `cmd:"" help:"List and cancel the moves, deletes, retries and replays that run."`
	Scheduled   scheduledCommand   `cmd:"" help:"List, move, pause and cancel scheduled and recurring messages."`
	Explain     explainCommand     `cmd:"" help:"Show where a message would go, and why."`
	Definitions definitionsCommand `cmd:"" help:"Export and import users, vhosts, policies and topology."`
	Migrate     migrateCommand     `cmd:"" help:"Move in from a running RabbitMQ, with its definitions and its messages."`
	Audit       auditCommand       `cmd:"" help:"Show who has changed or removed what."`
	Cluster     clusterCommand     `cmd:"" help:"Show and change a cluster's nodes."`
	Backup      backupCommand      `cmd:"" help:"Copy a running broker, messages and all, to a file."`
	Restore     restoreCommand     `cmd:"" help:"Make a data folder from such a file."`
	Check       checkCommand       `cmd:"" help:"Look for damage in a stopped broker's data folder."`
	Repair      repairCommand      `cmd:"" help:"Save what can be read of a damaged data folder in a new one."`

	ResetPassword resetPasswordCommand `cmd:"" help:"Set a lost administrator's password, by the data folder or the cluster's secret."`
	Completion    completionCommand    `cmd:"" help:"Print a script that completes commands and flags in a shell."`
	Complete      completeCommand      `cmd:"" hidden:""`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop. A second one ends the process at once.
	context.AfterFunc(ctx, stop)
	command := kong.Parse(&commands{},
		kong.Name("cairnmq"),
		kong.Description("A message broker for RabbitMQ's clients."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.PostBuild(addVariables),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	defer stderr.flush()
	if err := command.Run(); err != nil {
		stderr.flush()
		// The error goes the log's way, so that a reader that hangs cannot keep the process from ending.
		command.Stderr = stderr
		command.Exit = func(code int) {
			stderr.flush()
			os.Exit(code)
		}
		command.FatalIfErrorf(err)
	}
}
