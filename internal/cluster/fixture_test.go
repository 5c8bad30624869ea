package cluster

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/message"
	"github.com/cairnmq/cairnmq/store"
)

// The fixture is a leader's folder as a crash would leave it, with commits that are in its log alone.
// Once released it is never written again: a new format gets one of its own.
const fixturePath, fixtureCommits = "fixtures/format-1.zip", 3

var writeFixture = flag.Bool("write-fixture", false, "write "+fixturePath+" anew")

func fixtureOptions(dir string) store.Options {
	return store.Options{Dir: dir, MemTableSize: 1 << 20, Log: zerolog.Nop()}
}

func TestTheFixtureOfAClustersNodeOpensWhole(t *testing.T) {
	if *writeFixture {
		makeFixture(t)
	}
	archive, err := zip.OpenReader(fixturePath)
	must(t, err)
	defer func() { _ = archive.Close() }()
	options := fixtureOptions(filepath.Join(t.TempDir(), "data"))
	must(t, os.CopyFS(options.Dir, archive))

	n, err := Start(Config{Name: "a", Addresses: map[string]string{"a": "127.0.0.1:0"}, Secret: []byte("secret"), LogSize: 1 << 20, Store: options, Log: zerolog.Nop()})
	must(t, err)
	var voters int
	must(t, n.ask(func(c *core) error {
		c.advance()
		voters = len(c.roster.confState().Voters)
		return nil
	}))
	must(t, n.Stop())
	must(t, Recover(options))
	s, recovered, err := store.Open(options)
	must(t, err)
	must(t, s.Close())
	if voters != 3 || len(recovered.Definitions) != fixtureCommits {
		t.Fatalf("it has %d voters and %d commits", voters, len(recovered.Definitions))
	}
}

func makeFixture(t *testing.T) {
	addresses := map[string]string{}
	for i, name := range []string{"a", "b", "c"} {
		addresses[name] = net.JoinHostPort("127.0.0.1", fmt.Sprint(25781+i))
	}
	var nodes []*Node
	for name := range addresses {
		n, err := Start(Config{Name: name, Addresses: addresses, Secret: []byte("secret"), LogSize: 1 << 20, Store: fixtureOptions(t.TempDir()), Log: zerolog.Nop()})
		must(t, err)
		defer func() { _ = n.Stop() }()
		nodes = append(nodes, n)
	}
	leader, s, _ := awaitOffice(t, nodes)
	defer func() { _ = s.Close() }()
	for range fixtureCommits {
		s.Gate.RLock()
		s.Define(s.NewID(), message.NewTable(message.Field{Name: "kind", Value: message.String("example")}))
		s.Gate.RUnlock()
		must(t, s.Sync())
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(t, archive.AddFS(os.DirFS(leader.config.Store.Dir)))
	must(t, archive.Close())
	must(t, os.WriteFile(fixturePath, packed.Bytes(), 0o644))
}
