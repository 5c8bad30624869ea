package tests

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

var (
	scratchDir string
	buildFlags []string
)

// externalURL is read as the tests run, since only then does the go command note
// it. Otherwise a pass on one broker would be replayed for another.
func externalURL() string { return os.Getenv("CAIRNMQ_TEST_URL") }

const hourMillis = 3_600_000

var stopBrowser = func() error { return nil }

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	// Most tests only wait for the broker, so more of them fit than there are
	// cores. The command line is parsed later and still has the last word.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	if scratchDir, err = os.MkdirTemp("", "cairnmq-tests-"); err != nil {
		return err
	}
	if m.Run() != 0 {
		err = errors.New("some tests failed")
	}
	return errors.Join(err, stopBrowser(), stopShared(), os.RemoveAll(scratchDir))
}

// executable builds cairnmq on first use and returns its path.
var executable = sync.OnceValues(func() (string, error) {
	if err := watchSources(); err != nil {
		return "", err
	}
	path := filepath.Join(scratchDir, "cairnmq")
	return path, build(path, buildFlags...)
})

func build(path string, flags ...string) error {
	args := append([]string{"build", "-buildvcs=false", "-o", path}, flags...)
	if out, err := exec.Command("go", append(args, "../cmd/cairnmq")...).CombinedOutput(); err != nil {
		return fmt.Errorf("build cairnmq: %w\n%s", err, out)
	}
	return nil
}

// watchSources lists the module's folders. The go command notes what a test
// reads, and would otherwise replay a cached pass after the broker changed.
func watchSources() error {
	return filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return err
	})
}

// each runs one subtest for every row of a table.
func each[Row any](t *testing.T, rows map[string]Row, test func(*testing.T, Row)) {
	t.Parallel()
	for name, row := range rows {
		t.Run(name, func(t *testing.T) { test(t, row) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// eventually polls until check returns nil, and fails with its last complaint.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v, open := <-from:
		if !open {
			t.Fatalf("closed while waiting for %T", v)
		}
		return v
	case <-time.After(patience):
		var none T
		t.Fatalf("gave up waiting for %T", none)
		return none
	}
}
