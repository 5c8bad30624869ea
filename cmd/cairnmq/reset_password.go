package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cairnmq/cairnmq/internal/server"
	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type resetPasswordCommand struct {
	named
	DataDir           string   `env:"CAIRNMQ_DATA_DIR" default:"./cairnmq-data" placeholder:"DIR" help:"The folder of a single node, which must be stopped (default: ${default})."`
	Cluster           []string `env:"CAIRNMQ_CLUSTER" placeholder:"NAME=HOST:PORT" help:"Or the nodes of a running cluster, as for serve."`
	ClusterSecretFile string   `env:"CAIRNMQ_CLUSTER_SECRET_FILE" placeholder:"FILE" help:"File with their secret."`
}

func (c *resetPasswordCommand) Run(ctx context.Context) error {
	reset, err := c.target(ctx)
	if err != nil {
		return err
	}
	console := &admin.Console{Options: admin.Options{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}}
	return console.ResetPassword(ctx, c.Name, reset)
}

// target checks the flags before a password is asked for.
func (c *resetPasswordCommand) target(ctx context.Context) (reset func(password string) error, _ error) {
	if (len(c.Cluster) == 0) != (c.ClusterSecretFile == "") {
		return nil, errors.New("--cluster and --cluster-secret-file go together: give both or neither")
	}
	if len(c.Cluster) == 0 {
		return func(password string) error {
			if err := server.ResetPassword(c.DataDir, c.Name, password); err != nil {
				return fmt.Errorf("cannot reset the password: %w", err)
			}
			return nil
		}, nil
	}
	nodes, nodesErr := parseNodes(c.Cluster)
	secret, secretErr := readSecret(c.ClusterSecretFile)
	return func(password string) error { return server.ResetClusterPassword(ctx, nodes, secret, c.Name, password) }, errors.Join(nodesErr, secretErr)
}
