package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/server"
)

// Whoever reaches a node's port can try any number of guesses, so a secret must be longer than a password would be.
const minSecret = 32

type clusterFlags struct {
	Node              string   `group:"Cluster" placeholder:"NAME" help:"This node's name in --cluster."`
	Cluster           []string `group:"Cluster" placeholder:"NAME=HOST:PORT" help:"Three or five nodes, this one too, with commas between."`
	ClusterSecretFile string   `group:"Cluster" placeholder:"FILE" help:"File with the nodes' shared secret, of 32 characters or more."`
	ClusterLogSize    byteSize `group:"Cluster" default:"256MiB" placeholder:"SIZE" help:"Log kept for a node that is away, which past it gets a whole copy (default: ${default})."`
}

func (f clusterFlags) configure(config *server.Config) error {
	switch given := f.Node != "" || len(f.Cluster) > 0 || f.ClusterSecretFile != ""; {
	case !given:
		return nil
	case f.Node == "" || len(f.Cluster) == 0 || f.ClusterSecretFile == "":
		return errors.New("--node, --cluster and --cluster-secret-file go together: give all or none")
	}
	config.Node, config.Cluster, config.ClusterLogSize = f.Node, map[string]string{}, int64(f.ClusterLogSize)
	taken := map[string]bool{}
	for _, item := range f.Cluster {
		name, address, found := strings.Cut(strings.TrimSpace(item), "=")
		if !found {
			return fmt.Errorf("--cluster: expected NAME=HOST:PORT, got %q", item)
		} else if err := errors.Join(cluster.CheckName(name), cluster.CheckAddress(address)); err != nil {
			return fmt.Errorf("--cluster: %w", err)
		} else if taken[name] || taken[address] {
			return fmt.Errorf("--cluster: %s repeats a name or an address", item)
		}
		config.Cluster[name], taken[name], taken[address] = address, true, true
	}
	if config.Cluster[f.Node] == "" {
		return fmt.Errorf("--cluster does not list this node, %q", f.Node)
	}
	text, err := os.ReadFile(f.ClusterSecretFile)
	if err != nil {
		return fmt.Errorf("--cluster-secret-file: %w", err)
	}
	config.ClusterSecret = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	switch {
	case bytes.ContainsFunc(config.ClusterSecret, func(r rune) bool { return r < ' ' || r > '~' }):
		return fmt.Errorf("--cluster-secret-file %s: expected one line of ASCII, saved as UTF-8", f.ClusterSecretFile)
	case len(config.ClusterSecret) < minSecret:
		return fmt.Errorf(`--cluster-secret-file %s: the secret needs %d characters or more, as from "openssl rand -hex 32"`, f.ClusterSecretFile, minSecret)
	}
	return nil
}
