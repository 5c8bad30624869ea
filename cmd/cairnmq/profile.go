//go:build profile

package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
)

// A build with the tag "profile" serves Go's profiles, without a login, at $PPROF_ADDRESS.
func init() {
	if address := os.Getenv("PPROF_ADDRESS"); address != "" {
		runtime.SetMutexProfileFraction(100)
		runtime.SetBlockProfileRate(1e6)
		go func() { log.Fatal(http.ListenAndServe(address, nil)) }()
	}
}
