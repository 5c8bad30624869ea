package harness

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"
)

// Each runs one subtest for every row of a table.
func Each[Row any](t *testing.T, rows map[string]Row, test func(*testing.T, Row)) {
	t.Parallel()
	for name, row := range rows {
		t.Run(name, func(t *testing.T) { test(t, row) })
	}
}

func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ErrOf[T any](_ T, err error) error { return err }

func Equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// Eventually polls until check returns nil, and fails with its last complaint.
func Eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func Receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v, open := <-from:
		if !open {
			t.Fatalf("closed while waiting for %T", v)
		}
		return v
	case <-time.After(Patience):
		var none T
		t.Fatalf("gave up waiting for %T", none)
		return none
	}
}

func FileOf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// WantNoSooner allows a little for deadlines rounded to milliseconds.
func WantNoSooner(t *testing.T, start time.Time, millis int) {
	t.Helper()
	if elapsed := time.Since(start); elapsed < time.Duration(millis-5)*time.Millisecond {
		t.Fatalf("came after %v, want no sooner than %d ms", elapsed, millis)
	}
}
