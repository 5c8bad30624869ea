package tests

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/store"
)

// cluster is real processes, each on a loopback address of its own, so that their ports are the same in every run.
type cluster struct {
	t      *testing.T
	nodes  []*node
	subnet string
	secret string
	flags  []string
}

type node struct {
	*broker
	name, host string
	// cables carry the connections that this node makes, by the other's name.
	cables map[string]*cable
}

func (n *node) peerAddress() string { return n.host + ":25672" }
func (n *node) amqpAddress() string { return n.host + ":5670" }
func (n *node) httpURL() string     { return "http://" + n.host + ":15670" }

// plannedCluster has three nodes, none of them started.
func plannedCluster(t *testing.T, flags ...string) *cluster {
	t.Helper()
	onlyCairnMQ(t, "this test needs cairnmq processes of its own")
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a loopback address for each node")
	}
	t.Parallel()
	return newCluster(t, flags...)
}

func newCluster(t *testing.T, flags ...string) *cluster {
	c := &cluster{t: t, subnet: fmt.Sprintf("127.%d.%d.", 1+mathrand.N(254), mathrand.N(256)), secret: fileOf(t, rand.Text()+rand.Text()), flags: flags}
	for _, name := range []string{"a", "b", "c"} {
		c.plan(name)
	}
	return c
}

func startCluster(t *testing.T, flags ...string) *cluster {
	t.Helper()
	c := plannedCluster(t, flags...)
	c.start(c.nodes...)
	c.awaitWhole()
	return c
}

func (c *cluster) plan(name string) *node {
	n := &node{&broker{dataDir: c.t.TempDir()}, name, fmt.Sprint(c.subnet, len(c.nodes)+1), map[string]*cable{}}
	c.nodes = append(c.nodes, n)
	c.t.Cleanup(func() {
		if n.process == nil {
			return
		}
		if err := n.process.end(syscall.SIGKILL); err != nil {
			c.t.Error(err)
		} else if log := n.process.stderr.String(); c.t.Failed() {
			c.t.Logf("the log of node %s ends:\n%s", name, log[max(len(log)-6000, 0):])
		}
	})
	return n
}

func (c *cluster) args(n *node) []string {
	var list []string
	for _, other := range c.nodes {
		address := n.peerAddress()
		if other != n {
			if n.cables[other.name] == nil {
				n.cables[other.name] = layCable(c.t, other.peerAddress())
			}
			address = n.cables[other.name].Addr().String()
		}
		list = append(list, other.name+"="+address)
	}
	return slices.Concat([]string{
		"serve", "--data-dir", n.dataDir, "--amqp", n.amqpAddress(), "--http", n.host + ":15670", "--mqtt", n.host + ":1880",
		"--node", n.name, "--cluster", strings.Join(list, ","), "--cluster-secret-file", c.secret,
	}, c.flags, n.flags)
}

func (c *cluster) start(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		must(c.t, n.launch(c.args(n)))
	}
}

func (c *cluster) kill(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes[1:] {
		must(c.t, n.process.cmd.Process.Signal(syscall.SIGSTOP)) // so that all end at one moment
	}
	for _, n := range nodes {
		n.stop(c.t, syscall.SIGKILL)
	}
}

func (c *cluster) others(not *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n == not })
}

var noLag = regexp.MustCompile(`cairnmq_cluster_node_lag\S+ 0\n`)

type nodeStatus struct {
	Name, Role      string
	Running, Leader bool
	Lag             int
}

var impatient = http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func (n *node) fetch(path string) (status int, body string, _ error) {
	response, err := impatient.Get(strings.Replace(n.httpURL(), "//", "//guest:guest@", 1) + path)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// awaitNodes returns the leader once its list of nodes, as one of them relays it, passes a check.
func (c *cluster) awaitNodes(via *node, check func([]nodeStatus) bool) (leader *node) {
	c.t.Helper()
	eventually(c.t, func() error {
		var all []nodeStatus
		_, body, err := via.fetch("/api/nodes")
		if err != nil || json.Unmarshal([]byte(body), &all) != nil || len(all) == 0 || !check(all) {
			return errors.Join(fmt.Errorf("node %s says %s", via.name, body), err)
		}
		name := all[slices.IndexFunc(all, func(s nodeStatus) bool { return s.Leader })].Name
		leader = c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == name })]
		return nil
	})
	return leader
}

func (c *cluster) awaitLeader(via *node) *node {
	c.t.Helper()
	return c.awaitNodes(via, func([]nodeStatus) bool { return true })
}

// awaitWhole returns the leader once every node serves, votes, and lacks at most a few commits.
func (c *cluster) awaitWhole() (leader *node) {
	c.t.Helper()
	for _, n := range c.nodes {
		leader = c.awaitNodes(n, func(all []nodeStatus) bool {
			return len(all) == len(c.nodes) && !slices.ContainsFunc(all, func(s nodeStatus) bool { return !s.Running || s.Role != "voter" || s.Lag > 20 })
		})
	}
	return leader
}

// wantSameStores ends the cluster, and compares all that its nodes have stored.
func (c *cluster) wantSameStores() {
	c.t.Helper()
	leader := c.awaitWhole()
	// A change that is answered has all earlier ones, acks too, committed with it.
	leader.console(c.t).run("queues declare last")
	last := ""
	eventually(c.t, func() error {
		metrics := leader.scrape(c.t)
		commits := syncCount.FindString(metrics)
		if quiet := commits == last; !quiet || len(noLag.FindAllString(metrics, -1)) != len(c.nodes) {
			last = commits
			time.Sleep(200 * time.Millisecond) // for the leader's view of the lag to follow
			return fmt.Errorf("the cluster is still at work:\n%s", metrics)
		}
		return nil
	})
	c.kill(c.nodes...)
	var sums []string
	for _, n := range c.nodes {
		console{t: c.t}.run("cluster recover --data-dir", n.dataDir)
		s, _, err := store.Open(store.Options{Dir: n.dataDir, MemTableSize: 4 << 20, Log: zerolog.Nop()})
		must(c.t, err)
		sum := sha256.New()
		must(c.t, s.Backup(sum))
		must(c.t, s.Close())
		sums = append(sums, fmt.Sprintf("%x", sum.Sum(nil)))
	}
	equal(c.t, "checksums of the stores", sums, slices.Repeat(sums[:1], len(sums)))
}

// cable passes on connections. While it is cut their bytes wait, as they would behind a network that has failed.
type cable struct {
	net.Listener
	cut sync.RWMutex
	// perKiB is the time that each of its connections takes to carry so much.
	perKiB atomic.Int64
}

func layCable(t *testing.T, to string) *cable {
	listener, err := net.Listen("tcp", anyPort)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	c := &cable{Listener: listener}
	go func() {
		for near, err := c.Accept(); err == nil; near, err = c.Accept() {
			go c.carry(near, to)
		}
	}()
	return c
}

func (c *cable) carry(near net.Conn, to string) {
	defer func() { _ = near.Close() }()
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer func() { _ = far.Close() }()
	var both sync.WaitGroup
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		both.Go(func() {
			_, _ = io.Copy(ends[0], heldReader{ends[1], c})
			_ = ends[0].(*net.TCPConn).CloseWrite()
		})
	}
	both.Wait()
}

type heldReader struct {
	from io.Reader
	by   *cable
}

func (r heldReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	time.Sleep(time.Duration(r.by.perKiB.Load() * int64(n) >> 10))
	r.by.cut.RLock()
	defer r.by.cut.RUnlock()
	return n, err
}

// sever cuts the cables from some nodes to others.
func sever(from, to []*node) (mend func()) {
	var cut []*cable
	for _, a := range from {
		for _, b := range to {
			cut = append(cut, a.cables[b.name])
			a.cables[b.name].cut.Lock()
		}
	}
	return func() {
		for _, c := range cut {
			c.cut.Unlock()
		}
	}
}
