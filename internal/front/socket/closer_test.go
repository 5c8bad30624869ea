package socket

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestAClientThatNeverHangsUpIsClosedInTime(t *testing.T) {
	for stopAfter, want := range map[time.Duration]time.Duration{time.Hour: LingerTimeout, time.Second: time.Second + stopGrace} {
		synctest.Test(t, func(t *testing.T) {
			stopping, cancel := context.WithTimeout(t.Context(), stopAfter)
			defer cancel()
			conn, _ := net.Pipe()
			start := time.Now()
			// This is how a reader is interrupted, and it must not cut the wait short.
			time.AfterFunc(time.Millisecond, func() { _ = conn.SetReadDeadline(time.Now()) })
			StartClose(stopping, conn).Finish(func() { _, _ = conn.Write([]byte("never read")) })
			if took := time.Since(start); took != want {
				t.Errorf("with a stop after %v it was closed after %v, want %v", stopAfter, took, want)
			}
		})
	}
}

func TestAClientThatNeverStopsWritingIsClosed(t *testing.T) {
	conn, client := net.Pipe()
	go StartClose(t.Context(), conn).Finish(nil)
	taken := 0
	for block, err := make([]byte, 1<<20), error(nil); err == nil; {
		var n int
		n, err = client.Write(block)
		taken += n
	}
	if taken != maxLingerBytes {
		t.Fatalf("%d bytes were read, want %d", taken, maxLingerBytes)
	}
}

func TestAClientMayFinishItsWriteBeforeItReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, client := net.Pipe()
		go StartClose(t.Context(), conn).Finish(func() { _, _ = conn.Write([]byte("why")) })
		if _, err := client.Write([]byte("more")); err != nil {
			t.Fatal(err)
		}
		if n, err := client.Read(make([]byte, 8)); n != len("why") {
			t.Fatal(n, err)
		}
		_ = client.Close()
	})
}
