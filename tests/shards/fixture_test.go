package shards

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// A fixture has the folders of three nodes with three shards, as they were when all were killed in
// a move. It must never be written again once its format is released.
var writeFixture = flag.String("write-fixture", "", "add fixtures/NAME.zip")

func makeFixture(t *testing.T, path string) {
	c, root := harness.NewCluster(t), t.TempDir()
	for _, n := range c.Nodes {
		n.DataDir = filepath.Join(root, n.Name)
	}
	c.FormShards()
	fillThreeVHosts(t, c)
	c.Nodes[0].Console(t).Run("vhosts move v0 --shard 1")
	// With slow links, this move has begun and not ended.
	(&trial{Cluster: c}).slowLinks(50 * time.Millisecond)
	c.Insist(c.Nodes[0], "POST /api/vhosts/v1/move", `{"shard": 2}`)
	c.Kill(c.Nodes...)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	harness.Must(t, errors.Join(archive.AddFS(os.DirFS(root)), archive.Close(), os.MkdirAll("fixtures", 0o755), os.WriteFile(path, packed.Bytes(), 0o644)))
}

func TestEveryFixtureOpensWhole(t *testing.T) {
	if *writeFixture != "" {
		makeFixture(t, "fixtures/"+*writeFixture+".zip")
	}
	t.Parallel()
	paths, err := filepath.Glob("fixtures/*.zip")
	if err != nil || len(paths) == 0 {
		t.Fatal("there are no fixtures: ", err)
	}
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			c := harness.PlannedCluster(t)
			archive, err := zip.OpenReader(path)
			harness.Must(t, err)
			defer func() { _ = archive.Close() }()
			for _, n := range c.Nodes {
				folder, err := fs.Sub(archive, n.Name)
				harness.Must(t, errors.Join(err, os.CopyFS(n.DataDir, folder)))
			}
			c.Start(c.Nodes...)
			harness.Equal(t, "vhosts", vhostsOf(c.AwaitWholeShards()), [][]string{{"/"}, {"v0"}, {"v1", "v2"}})
			for _, vhost := range []string{"v0", "v1", "v2"} {
				c.Nodes[0].ConnectTo(t, vhost).WantQueue("q", vhost)
			}
		})
	}
}
