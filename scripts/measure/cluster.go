//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const clusterPatience = 5 * time.Minute

var (
	leaderMetric = regexp.MustCompile(`cairnmq_cluster_node_leader{node="(\d)"} 1`)
	inStepMetric = regexp.MustCompile(`cairnmq_cluster_node_(running{.*} 1|voter{.*} 1|lag{.*} 0)\n`)
)

// freeMembers returns a value for --cluster, with ports that were free a moment ago.
func freeMembers(size int) (string, error) {
	var members []string
	for i := range size {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		defer func() { _ = listener.Close() }()
		members = append(members, fmt.Sprint(i, "=", listener.Addr()))
	}
	return strings.Join(members, ","), nil
}

// startCluster returns so many nodes, and which of them leads. The caller removes them, also after an error.
func (l *launcher) startCluster(ctx context.Context, size int) (nodes []*broker, leader int, _ error) {
	secret, err := l.tempPath("secret")
	if err != nil {
		return nil, 0, err
	}
	members, err := freeMembers(size)
	if err := errors.Join(err, os.WriteFile(secret, []byte(rand.Text()+rand.Text()), 0o600)); err != nil {
		return nil, 0, err
	}
	for i := range size {
		n, err := l.newBroker(ctx, "--node", strconv.Itoa(i), "--cluster", members, "--cluster-secret-file", secret)
		if err != nil {
			return nodes, 0, err
		}
		nodes = append(nodes, n)
		if err := n.start(); err != nil {
			return nodes, 0, err
		}
	}
	leader, err = awaitCluster(ctx, nodes)
	return nodes, leader, err
}

func removeAll(nodes []*broker) {
	for _, n := range nodes {
		n.remove()
	}
}

// awaitCluster returns the leader once all nodes vote and lack nothing.
func awaitCluster(ctx context.Context, nodes []*broker) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, clusterPatience, errors.New("the cluster did not become whole"))
	defer cancel()
	for {
		if err := sleep(ctx, 200*time.Millisecond); err != nil {
			return 0, err
		}
		if page, _ := nodes[0].metrics(ctx); len(inStepMetric.FindAllString(string(page), -1)) == 3*len(nodes) {
			return strconv.Atoi(leaderMetric.FindStringSubmatch(string(page))[1])
		}
	}
}
