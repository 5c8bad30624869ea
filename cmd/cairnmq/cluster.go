package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/cairnmq/cairnmq/internal/server"
	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type clusterCommand struct {
	Status    clusterStatus    `cmd:"" default:"withargs" help:"List the nodes, with their roles and lag (the default)."`
	Add       addNode          `cmd:"" help:"Let a new node join, at first without a vote."`
	Remove    removeNode       `cmd:"" help:"Take a node out of the cluster, after moving its replicas to others."`
	Transfer  transferLead     `cmd:"" help:"Make another node the leader. Clients reconnect."`
	Shards    shardsCommand    `cmd:"" help:"List, add and remove the shards that vhosts are spread over."`
	Rebalance rebalanceCommand `cmd:"" help:"Spread the shards' replicas evenly over the nodes, one at a time."`
	Recover   recoverCommand   `cmd:"" help:"Make the folder of the last node left that of a single node."`
}

type nodeFlags struct{ brokerFlags }

func (f *nodeFlags) ProvideConsole() (*admin.Console, error) { return f.console("") }

type clusterStatus struct {
	nodeFlags
	Check bool `help:"Fail if a node is down."`
}

func (c *clusterStatus) Run(ctx context.Context, console *admin.Console) error {
	if c.Check {
		return console.CheckNodes(ctx)
	}
	return console.ListNodes(ctx)
}

type addNode struct {
	nodeFlags
	Node string `arg:"" help:"NAME=HOST:PORT, as in --cluster."`
}

func (c *addNode) Run(ctx context.Context, console *admin.Console) error {
	name, address, found := strings.Cut(c.Node, "=")
	if !found || name == "" {
		return fmt.Errorf("expected NAME=HOST:PORT, got %q", c.Node)
	}
	return console.AddNode(ctx, name, address)
}

type namedNode struct {
	nodeFlags
	Node string `arg:"" help:"The node's name."`
}

type removeNode struct{ namedNode }

func (c *removeNode) Run(ctx context.Context, console *admin.Console) error {
	return console.RemoveNode(ctx, c.Node)
}

type transferLead struct {
	namedNode
	Shard int `placeholder:"N" help:"The shard that it is to lead (default: 0)."`
}

func (c *transferLead) Run(ctx context.Context, console *admin.Console) error {
	return console.TransferLead(ctx, c.Node, c.Shard)
}

type recoverCommand struct {
	DataDir string `required:"" placeholder:"DIR" help:"The stopped node's folder. Only if the other nodes are lost for good."`
	To      string `placeholder:"DIR" help:"For a node with several shards: the folder to put them together in, which must be new or empty."`
}

func (c *recoverCommand) Run() error {
	if c.To != "" {
		empty, err := server.RecoverShards(c.DataDir, c.To)
		if err != nil {
			return fmt.Errorf("cannot recover: %w", err)
		}
		return admin.Printer(os.Stdout).ShowRecovery(c.To, empty)
	}
	if err := server.Recover(c.DataDir); err != nil {
		return fmt.Errorf("cannot recover: %w", err)
	}
	_, err := fmt.Printf("%s is now a single node's folder. Serve it alone, or seed a new cluster with it.\n", c.DataDir)
	return err
}
