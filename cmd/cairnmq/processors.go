package main

import (
	"os"
	"runtime"
)

// fewestProcessors is enough for a sync, a flush and a compaction, and one more for the clients.
const fewestProcessors = 4

// keepSpareProcessors lets Go run more goroutines at once than a small machine has cores. A goroutine
// that waits for the disk keeps its place until the runtime's monitor takes that away. With two places,
// a sync and a flush stop all clients meanwhile, and the monitor wakes every 20 µs to see to it.
//
// Under a container's quota Go has chosen fewer than the cores. More would use up the quota sooner, and be throttled.
func keepSpareProcessors() {
	if cores := runtime.NumCPU(); os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == cores && cores < fewestProcessors {
		runtime.GOMAXPROCS(fewestProcessors)
	}
}
