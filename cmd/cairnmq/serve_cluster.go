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
	ClusterListen     string   `group:"Cluster" placeholder:"HOST:PORT" help:"Where to listen for the other nodes (default: this node's address in --cluster)."`
	ClusterSecretFile string   `group:"Cluster" placeholder:"FILE" help:"File with the nodes' shared secret, of 32 characters or more."`
	ClusterLogSize    byteSize `group:"Cluster" default:"256MiB" placeholder:"SIZE" help:"Log kept for a node that is away, which past it gets a whole copy (default: ${default})."`
}

func (f clusterFlags) configure(config *server.Config) (err error) {
	switch given := f.Node+f.ClusterSecretFile+f.ClusterListen != "" || len(f.Cluster) > 0; {
	case !given:
		return nil
	case f.Node == "" || len(f.Cluster) == 0 || f.ClusterSecretFile == "":
		return errors.New("--node, --cluster and --cluster-secret-file go together: give all or none")
	}
	config.Node, config.ClusterListen, config.ClusterLogSize = f.Node, f.ClusterListen, int64(f.ClusterLogSize)
	config.Cluster, err = parseNodes(f.Cluster)
	if err != nil {
		return err
	} else if config.Cluster[f.Node] == "" {
		return fmt.Errorf("--cluster does not list this node, %q", f.Node)
	}
	config.ClusterSecret, err = readSecret(f.ClusterSecretFile)
	return err
}

// parseNodes returns addresses by name.
func parseNodes(items []string) (map[string]string, error) {
	nodes, taken := map[string]string{}, map[string]bool{}
	for _, item := range items {
		name, address, found := strings.Cut(strings.TrimSpace(item), "=")
		if !found {
			return nil, fmt.Errorf("--cluster: expected NAME=HOST:PORT, got %q", item)
		} else if err := errors.Join(cluster.CheckName(name), cluster.CheckAddress(address)); err != nil {
			return nil, fmt.Errorf("--cluster: %w", err)
		} else if taken[name] || taken[address] {
			return nil, fmt.Errorf("--cluster: %s repeats a name or an address", item)
		}
		nodes[name], taken[name], taken[address] = address, true, true
	}
	return nodes, nil
}

func readSecret(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--cluster-secret-file: %w", err)
	}
	secret := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	switch {
	case bytes.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }):
		return nil, fmt.Errorf("--cluster-secret-file %s: expected one line of ASCII, saved as UTF-8", path)
	case len(secret) < minSecret:
		return nil, fmt.Errorf(`--cluster-secret-file %s: the secret needs %d characters or more, as from "openssl rand -hex 32"`, path, minSecret)
	}
	return secret, nil
}
