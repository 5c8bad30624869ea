package broker

import (
	"archive/zip"
	"bytes"
	"cmp"
	"os"
	"testing"

	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/store"
)

// A fixture with this suffix is a leader's folder as a crash would leave it, with its commits in the cluster's log alone.
const nodeSuffix = ".node.zip"

func nodeOptions(dir string) store.Options { return store.Options{Dir: dir, MemTableSize: 4 << 20} }

func makeNodeFixture(t *testing.T, path string) {
	r, dir := &rig{t: t}, t.TempDir()
	r.clock.Store(startOfTests.UnixNano())
	addresses := map[string]string{"a": "127.0.0.1:21784", "b": "127.0.0.1:21785", "c": "127.0.0.1:21786"}
	nodes := map[string]*cluster.Node{}
	for name := range addresses {
		n, err := cluster.Start(cluster.Config{Name: name, Addresses: addresses, Secret: []byte("secret"), LogSize: 8 << 20, Folder: nodeOptions(dir + "/" + name).Folder()})
		r.must(err)
		t.Cleanup(func() { _ = n.Stop() })
		nodes[name] = n
	}
	// The first by name founds the cluster, and so leads it.
	office := <-nodes["a"].Offices()
	r.openReplica(nodes["a"].Replica, office.Replicate, Options{})
	t.Cleanup(func() { _ = r.broker.Close() })
	r.furnishFixture()
	r.furnishJobs()
	r.furnishTimes()
	r.furnishSQS()
	r.furnishChunks()
	_, err := r.Backlog.Purge("purged")
	r.must(err)
	r.quiesce()

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	r.must(cmp.Or(archive.AddFS(os.DirFS(dir+"/a")), archive.Close()))
	r.must(os.WriteFile(path, packed.Bytes(), 0o644))
}

// recoverFixture returns what "cairnmq cluster recover" makes of a node's folder.
func recoverFixture(t *testing.T, path string) *disk {
	r, dir := &rig{t: t}, t.TempDir()
	archive, err := zip.OpenReader(path)
	r.must(err)
	r.must(cmp.Or(os.CopyFS(dir, archive), archive.Close(), cluster.Recover(nodeOptions(dir).Folder())))
	return diskWith(t, os.DirFS(dir))
}
