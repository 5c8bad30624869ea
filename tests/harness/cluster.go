package harness

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/store"
)

// Cluster is a set of real cairnmq processes. Each node has a loopback address of its own, so it can
// use fixed ports and keep them over a restart. Nodes reach each other only through a Cable,
// which a test can cut or slow down.
type Cluster struct {
	T      *testing.T
	Nodes  []*Node
	Subnet string
	Secret string
	Flags  []string
}

// Node is one member of a Cluster.
type Node struct {
	*Broker
	Name, host string
	// Cables carry the connections that this node makes, by the other's name.
	Cables map[string]*Cable
}

func (n *Node) PeerAddress() string { return n.host + ":25672" }
func (n *Node) AMQPAddress() string { return n.host + ":5670" }
func (n *Node) HTTPURL() string     { return "http://" + n.host + ":15670" }

// PlannedCluster has three nodes, none of them started.
func PlannedCluster(t *testing.T, flags ...string) *Cluster {
	t.Helper()
	OnlyCairnMQ(t, "this test needs cairnmq processes of its own")
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a loopback address for each node")
	}
	t.Parallel()
	return NewCluster(t, flags...)
}

func NewCluster(t *testing.T, flags ...string) *Cluster {
	c := &Cluster{T: t, Subnet: fmt.Sprintf("127.%d.%d.", 1+mathrand.N(254), mathrand.N(256)), Secret: FileOf(t, rand.Text()+rand.Text()), Flags: flags}
	for _, name := range []string{"a", "b", "c"} {
		c.Plan(name)
	}
	return c
}

func StartCluster(t *testing.T, flags ...string) *Cluster {
	t.Helper()
	c := PlannedCluster(t, flags...)
	c.Start(c.Nodes...)
	c.AwaitWhole()
	return c
}

func (c *Cluster) Plan(name string) *Node {
	n := &Node{&Broker{DataDir: c.T.TempDir()}, name, fmt.Sprint(c.Subnet, len(c.Nodes)+1), map[string]*Cable{}}
	c.Nodes = append(c.Nodes, n)
	c.T.Cleanup(func() {
		if n.Process == nil {
			return
		}
		if err := n.Process.End(syscall.SIGKILL); err != nil {
			c.T.Error(err)
		} else if log := n.Process.Stderr.String(); c.T.Failed() {
			c.T.Logf("the log of node %s ends:\n%s", name, log[max(len(log)-6000, 0):])
		}
	})
	return n
}

func (c *Cluster) Args(n *Node) []string {
	var list []string
	for _, other := range c.Nodes {
		address := n.PeerAddress()
		if other != n {
			if n.Cables[other.Name] == nil {
				n.Cables[other.Name] = LayCable(c.T, other.PeerAddress())
			}
			address = n.Cables[other.Name].Addr().String()
		}
		list = append(list, other.Name+"="+address)
	}
	return slices.Concat([]string{
		"serve", "--data-dir", n.DataDir, "--amqp", n.AMQPAddress(), "--http", n.host + ":15670", "--mqtt", n.host + ":1880",
		"--node", n.Name, "--cluster", strings.Join(list, ","), "--cluster-secret-file", c.Secret,
	}, c.Flags, n.Flags)
}

func (c *Cluster) Start(nodes ...*Node) {
	c.T.Helper()
	for _, n := range nodes {
		Must(c.T, n.Launch(c.Args(n)))
	}
}

func (c *Cluster) Kill(nodes ...*Node) {
	c.T.Helper()
	for _, n := range nodes[1:] {
		Must(c.T, n.Process.Cmd.Process.Signal(syscall.SIGSTOP)) // so that all end at one moment
	}
	for _, n := range nodes {
		n.Stop(c.T, syscall.SIGKILL)
	}
}

func (c *Cluster) Others(not *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n == not })
}

var noLag = regexp.MustCompile(`cairnmq_cluster_node_lag\S+ 0\n`)

// NodeStatus is one entry of /api/nodes.
type NodeStatus struct {
	Name, Role      string
	Running, Leader bool
	Lag             int
}

func (n *Node) Fetch(path string) (status int, body string, _ error) {
	response, err := Impatient.Get(strings.Replace(n.HTTPURL(), "//", "//guest:guest@", 1) + path)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// AwaitNodes returns the leader once its list of nodes, as one of them relays it, passes a check.
func (c *Cluster) AwaitNodes(via *Node, check func([]NodeStatus) bool) (leader *Node) {
	c.T.Helper()
	Eventually(c.T, func() error {
		var all []NodeStatus
		_, body, err := via.Fetch("/api/nodes")
		if err != nil || json.Unmarshal([]byte(body), &all) != nil || len(all) == 0 || !check(all) {
			return errors.Join(fmt.Errorf("node %s says %s", via.Name, body), err)
		}
		name := all[slices.IndexFunc(all, func(s NodeStatus) bool { return s.Leader })].Name
		leader = c.Nodes[slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name })]
		return nil
	})
	return leader
}

func (c *Cluster) AwaitLeader(via *Node) *Node {
	c.T.Helper()
	return c.AwaitNodes(via, func([]NodeStatus) bool { return true })
}

// AwaitWhole returns the leader once every node serves, votes, and lacks at most a few commits.
func (c *Cluster) AwaitWhole() (leader *Node) {
	c.T.Helper()
	for _, n := range c.Nodes {
		leader = c.AwaitNodes(n, func(all []NodeStatus) bool {
			return len(all) == len(c.Nodes) && !slices.ContainsFunc(all, func(s NodeStatus) bool { return !s.Running || s.Role != "voter" || s.Lag > 20 })
		})
	}
	return leader
}

// WantSameStores ends the cluster, and compares all that its nodes have stored.
func (c *Cluster) WantSameStores() {
	c.T.Helper()
	leader := c.AwaitWhole()
	// Once this change is answered, every earlier one has been committed too, including the acks.
	leader.Console(c.T).Run("queues declare last")
	last := ""
	Eventually(c.T, func() error {
		metrics := leader.Scrape(c.T)
		commits := SyncCount.FindString(metrics)
		if quiet := commits == last; !quiet || len(noLag.FindAllString(metrics, -1)) != len(c.Nodes) {
			last = commits
			time.Sleep(200 * time.Millisecond) // for the leader's view of the lag to follow
			return fmt.Errorf("the cluster is still at work:\n%s", metrics)
		}
		return nil
	})
	c.Kill(c.Nodes...)
	var sums []string
	for _, n := range c.Nodes {
		Console{T: c.T}.Run("cluster recover --data-dir", n.DataDir)
		s, _, err := store.Open(store.Options{Dir: n.DataDir, MemTableSize: 4 << 20, Log: zerolog.Nop()})
		Must(c.T, err)
		sum := sha256.New()
		Must(c.T, s.Backup(sum))
		Must(c.T, s.Close())
		sums = append(sums, fmt.Sprintf("%x", sum.Sum(nil)))
	}
	Equal(c.T, "checksums of the stores", sums, slices.Repeat(sums[:1], len(sums)))
}

func (n *Node) WantUnready(t *testing.T, reason string) {
	t.Helper()
	Eventually(t, func() error {
		if status, body, err := n.Fetch("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(body, reason) {
			return errors.Join(fmt.Errorf("/readyz of node %s gives %d %s", n.Name, status, body), err)
		}
		return nil
	})
}

// WantEnd starts a node, and expects it to exit by itself for this reason.
func (c *Cluster) WantEnd(n *Node, reason string) {
	c.T.Helper()
	Console{T: c.T}.WantFailure(reason, "", c.Args(n)...)
}
