package docs

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const (
	jobsPage = "docs/jobs.md"
	// millisPerCall is the rate of the page's examples.
	millisPerCall = 100
)

// startBesidePartner runs a program until the test ends. The partner answers each event with a status.
func startBesidePartner(t *testing.T, brokerURL, dir string, partner func(event string) int, args ...string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event, _ := io.ReadAll(r.Body)
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(partner(string(event)))
	}))
	t.Cleanup(server.Close)
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "AMQP_URL="+brokerURL, "PARTNER_URL="+server.URL, "no_proxy=127.0.0.1")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, harness.Patience
	harness.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
}

// loseFirstConfirm returns a URL of the broker, at which the first confirm is lost with its connection.
func loseFirstConfirm(t *testing.T, b *harness.Broker) (url string, lostAt <-chan time.Time) {
	const basicAck = "\x00\x00\x00\x0d\x00\x3c\x00\x50" // a frame's size, class and method
	listener, err := net.Listen("tcp", harness.AnyPort)
	harness.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	target, lost := b.Process.Addresses["amqp"], make(chan time.Time, 1)
	var losing atomic.Bool
	carry := func(near net.Conn) {
		defer func() { _ = near.Close() }()
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		buffer := make([]byte, 64<<10)
		for n, err := far.Read(buffer); err == nil; n, err = far.Read(buffer) {
			if bytes.Contains(buffer[:n], []byte(basicAck)) && !losing.Swap(true) {
				lost <- time.Now()
				return
			}
			_, _ = near.Write(buffer[:n])
		}
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go carry(near)
		}
	}()
	return strings.Replace(b.URL, target, listener.Addr().String(), 1), lost
}

func TestOrderServiceOfTheJobsPageMeetsItsThreeNeeds(t *testing.T) {
	const refusals = 15 // more than a message has tries
	harness.Each(t, map[string]string{"go": "go", "python": "python"}, func(t *testing.T, language string) {
		b := harness.Private(t)
		url, lostAt := loseFirstConfirm(t, b)
		var mu sync.Mutex
		calls, accepted := map[string]int{}, make(chan string, 16)
		partner := func(event string) int {
			mu.Lock()
			defer mu.Unlock()
			calls[event]++
			switch {
			// Ann's first event fails until Bob's have got past it.
			case event == "1001 created" && (calls[event] == 1 || calls["1002 paid"] == 0):
				return http.StatusServiceUnavailable
			case event == "1002 paid" && calls[event] <= refusals:
				return http.StatusTooManyRequests
			}
			accepted <- event
			return http.StatusOK
		}
		startBesidePartner(t, url, t.TempDir(), partner, prepareExample(t, language, examples(t, jobsPage, language)[0])...)

		// Nothing is consumed before the first publish has been confirmed.
		start, heard := harness.Receive(t, lostAt), map[string][]string{}
		for range 6 {
			order, event, _ := strings.Cut(harness.Receive(t, accepted), " ")
			heard[order] = append(heard[order], event)
		}
		inOrder := []string{"created", "paid", "shipped"}
		harness.Equal(t, "events", heard, map[string][]string{"1001": inOrder, "1002": inOrder})
		harness.WantNoSooner(t, start, (6+refusals)*millisPerCall-10)
		b.WantSeries(t, `cairnmq_queue_repeats_dropped_total{queue="orders",vhost="/"} 1`)
	})
}

func TestCeleryAppOfTheJobsPageIsLimitedByItsPolicy(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Celery's workers, and has nothing more to show the race detector")
	}
	const tasks, processes, acksLate = 16, 3, "app.conf.task_acks_late = True\n"
	harness.NeedPython(t, "celery")
	harness.NeedTool(t, "install curl", "curl", "--version")
	app := examples(t, jobsPage, "python")[1]
	type row struct {
		app    string
		atOnce int
	}
	harness.Each(t, map[string]row{
		"as it is": {app, 2}, "with early acks": {strings.Replace(app, acksLate, "", 1), processes},
	}, func(t *testing.T, row row) {
		r := newReader(t)
		harness.Must(t, os.WriteFile(filepath.Join(r.dir, "tasks.py"), []byte(row.app), 0o600))
		r.run(examples(t, jobsPage, "sh")[0])
		r.run(fmt.Sprintf("AMQP_URL=%s python3 -c 'import tasks\nfor n in range(%d): tasks.tell_partner.delay(str(n))'", r.broker.URL, tasks))

		calls, answer := make(chan string, tasks), make(chan struct{})
		startBesidePartner(t, r.broker.URL, r.dir, func(event string) int {
			calls <- event
			select {
			case <-answer:
			case <-t.Context().Done():
			}
			return http.StatusOK
		}, "python3", "-m", "celery", "--app=tasks", "worker", fmt.Sprint("--concurrency=", processes), "--without-mingle")

		var got []string
		for range row.atOnce {
			got = append(got, harness.Receive(t, calls))
		}
		r.broker.WantSeries(t, `cairnmq_queue_at_limit{limit="concurrency",queue="celery",vhost="/"} 1`)
		harness.Equal(t, "further tasks at once", len(calls), 0)
		start := time.Now()
		close(answer)
		for range tasks - row.atOnce {
			got = append(got, harness.Receive(t, calls))
		}
		// With early acks, two more tasks were already waiting in the worker.
		harness.WantNoSooner(t, start, (tasks-processes-2-1)*millisPerCall-10)
		slices.Sort(got)
		harness.Equal(t, "different tasks", len(slices.Compact(got)), tasks)
	})
}
