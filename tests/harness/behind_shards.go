package harness

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// With CAIRNMQ_TEST_SHARDS set, each Broker that is started in the usual way is four nodes. Nodes a, b and c have
// three shards, and the vhost / is in shard 2. The Broker's Process is node d, which has no replica and relays everything.

func isBehindShards() bool { return os.Getenv("CAIRNMQ_TEST_SHARDS") != "" }

// OnlyOneNode skips a test that cannot be run through a cluster.
func OnlyOneNode(t *testing.T, reason string) {
	t.Helper()
	if isBehindShards() {
		t.Skipf("CAIRNMQ_TEST_SHARDS is set, and %s", reason)
	}
}

func (b *Broker) serveBehindShards() (err error) {
	isNew := b.subnet == ""
	secret := filepath.Join(b.DataDir, "secret")
	if isNew {
		b.subnet = fmt.Sprintf("127.%d.%d.", 1+rand.N(254), rand.N(256))
		if err := cmp.Or(os.MkdirAll(b.DataDir, 0o700), os.WriteFile(secret, []byte(strings.Repeat("s", 32)), 0o600)); err != nil {
			return err
		}
	}
	names, members := []string{"a", "b", "c", "d"}, []string{}
	for i, name := range names {
		members = append(members, fmt.Sprintf("%s=%s%d:25672", name, b.subnet, i+1))
	}
	argsOf := func(name string, members []string) []string {
		node := Broker{DataDir: filepath.Join(b.DataDir, name), Flags: b.Flags}
		return slices.Concat(node.ServeArgs(), []string{"--node", name, "--cluster", strings.Join(members, ","), "--cluster-secret-file", secret})
	}
	if err := b.Launch(argsOf("d", members)); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.Process.End(syscall.SIGKILL), errors.New(b.Process.Stderr.String()))
			b.Process = nil
		}
	}()
	for _, name := range names[:3] {
		node := Broker{Binary: b.Binary}
		if err := node.launch(&b.Process.Stderr, argsOf(name, members[:3])); err != nil {
			return err
		}
		b.Process.behind = append(b.Process.behind, node.Process)
	}
	if first := b.Process.behind[0]; isNew {
		err = cmp.Or(first.await("GET /readyz?caught-up=true", "", ""), first.await("POST /api/shards", `{"count": 2}`, ""),
			first.await("PUT /api/nodes/d", `{"address": "`+b.subnet+`4:25672"}`, ""), first.await("POST /api/vhosts/%2F/move", `{"shard": 2}`, ""))
	}
	return cmp.Or(err, b.Process.await("GET /api/shards/2", "", `"vhosts":["/"`), b.Process.await("GET /api/queues/%2F", "", ""),
		b.Process.await("GET /api/health/checks/ready-to-serve-clients", "", ""))
}

// await repeats a request of guest's until it succeeds, with some text in the answer.
func (p *Process) await(line, body, wanted string) error {
	method, path, _ := strings.Cut(line, " ")
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		request, err := http.NewRequest(method, "http://guest:guest@"+p.Addresses["http"]+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		answer, _ := io.ReadAll(response.Body) // what has come will do
		_ = response.Body.Close()
		if response.StatusCode < http.StatusMultipleChoices && strings.Contains(string(answer), wanted) {
			return nil
		} else if time.Since(start) > Patience || response.StatusCode == http.StatusUnauthorized {
			return fmt.Errorf("%s answers %d %s", line, response.StatusCode, answer)
		}
	}
}
