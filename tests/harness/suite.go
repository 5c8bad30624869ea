// Package harness builds cairnmq, starts it alone or as a cluster, and has the clients and
// checks that the folders under tests/ share. Only they and scripts/measure import it, and
// any release may change it.
//
// A test gets its broker in one of three ways, each of which also makes it parallel:
//
//	c := harness.Connect(t)      // an AMQP channel to the broker that the folder's tests share
//	b := harness.Private(t)      // a process of its own, which it may configure, kill and restart
//	c := harness.StartCluster(t) // three such processes
//
// Functions and methods named Want… fail the test unless what they name is so.
package harness

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 30 * time.Second

// scratchDir holds the binary and the shared broker's data until the last test has ended.
var scratchDir string

// externalURL is read as the tests run, since only then does the go command note
// it. Otherwise a pass on one broker would be replayed for another.
func externalURL() string { return os.Getenv("CAIRNMQ_TEST_URL") }

const HourMillis = 3_600_000

// StopBrowser is set by the test that starts a browser.
var StopBrowser = func() error { return nil }

// Main runs the tests of one folder, and then stops what they shared. Each folder's TestMain calls it.
func Main(m *testing.M) {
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
	scratchDir, err = os.MkdirTemp("", "cairnmq-tests-")
	if err != nil {
		return err
	}
	if m.Run() != 0 {
		err = errors.New("some tests failed")
	}
	return errors.Join(err, StopBrowser(), stopShared(), os.RemoveAll(scratchDir))
}
