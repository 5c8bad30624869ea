//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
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

// newMembers returns the items of --cluster. Each has a loopback address of its own, where no client can have taken its port.
func newMembers(size int) (members []string) {
	subnet := fmt.Sprintf("127.%d.%d.", 1+mathrand.N(254), mathrand.N(256))
	for i := range size {
		members = append(members, fmt.Sprintf("%d=%s%d:25672", i, subnet, i+1))
	}
	return members
}

// startCluster returns so many nodes, and which of them leads. The caller removes them, also after an error.
func (l *launcher) startCluster(ctx context.Context, size int) (nodes []*broker, leader int, _ error) {
	secret, err := l.tempPath("secret")
	if err != nil {
		return nil, 0, err
	}
	members := newMembers(size)
	if err := os.WriteFile(secret, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		return nil, 0, err
	}
	// A cluster forms with five nodes at most, and is then given the others.
	founders := min(size, 5)
	for i := range size {
		if i >= founders {
			_, address, _ := strings.Cut(members[i], "=")
			_, err := awaitCluster(ctx, nodes)
			if err := errors.Join(err, nodes[0].put(ctx, fmt.Sprint("/api/nodes/", i), object{"address": address})); err != nil {
				return nodes, 0, err
			}
		}
		n, err := l.newBroker(ctx, "--node", strconv.Itoa(i), "--cluster", strings.Join(members[:max(founders, i+1)], ","), "--cluster-secret-file", secret)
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
