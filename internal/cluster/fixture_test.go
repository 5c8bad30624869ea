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

	"github.com/cairnmq/cairnmq/store"
	"github.com/cairnmq/cairnmq/store/kv"
)

// A fixture is a leader's folder as a crash would leave it, with commits that are in its log alone.
// It is named for its format, and must never be written again once that is released.
const anyFixture, fixtureCommits = "format-1-d264770.zip", 3

var writeFixture = flag.String("write-fixture", "", "add fixtures/NAME.zip")

func fixtureOptions(dir string) store.Options {
	return store.Options{Dir: dir, MemTableSize: 1 << 20, Log: zerolog.Nop()}
}

func unpackFixture(t *testing.T, name string) store.Options {
	archive, err := zip.OpenReader("fixtures/" + name)
	must(t, err)
	defer func() { _ = archive.Close() }()
	options := fixtureOptions(filepath.Join(t.TempDir(), "data"))
	must(t, os.CopyFS(options.Dir, archive))
	return options
}

func startAlone(options store.Options) (*Node, error) {
	return Start(Config{Name: "a", Addresses: map[string]string{"a": "127.0.0.1:0"}, Secret: []byte("secret"), LogSize: 1 << 20, Folder: options.Folder(), Log: zerolog.Nop()})
}

func wantRecovery(t *testing.T, options store.Options) {
	t.Helper()
	must(t, Recover(options.Folder()))
	s, recovered, err := store.Open(options)
	must(t, err)
	must(t, s.Close())
	if len(recovered.Definitions) != fixtureCommits {
		t.Fatalf("it has %d commits", len(recovered.Definitions))
	}
}

func TestEveryFixtureOfAClustersNodeOpensWhole(t *testing.T) {
	if *writeFixture != "" {
		makeFixture(t, "fixtures/"+*writeFixture+".zip")
	}
	files, err := os.ReadDir("fixtures")
	must(t, err)
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) { wantFixtureWhole(t, unpackFixture(t, file.Name())) })
	}
}

func wantFixtureWhole(t *testing.T, options store.Options) {
	n, err := startAlone(options)
	must(t, err)
	var voters int
	must(t, n.ask(func(c *core) error {
		c.advance()
		voters = len(c.roster.confState().Voters)
		return nil
	}))
	must(t, n.Stop())
	if voters != 3 {
		t.Fatalf("it has %d voters", voters)
	}
	wantRecovery(t, options)
}

func TestAnInterruptedRecoveryCannotRejoinAndCanBeFinished(t *testing.T) {
	options := unpackFixture(t, anyFixture)
	replica, err := kv.OpenReplica(options.Folder())
	must(t, err)
	at, err := replica.Position()
	must(t, err)
	must(t, applyLog(replica, at, logOptions(options.Folder())))
	must(t, replica.Close())
	_, err = startAlone(options)
	wantError(t, err, "did not finish")
	wantRecovery(t, options)
}

func TestAFolderThatBeganToJoinAndThenServedAloneKeepsItsData(t *testing.T) {
	options := unpackFixture(t, anyFixture)
	must(t, Recover(options.Folder()))
	l, err := openRaftLog(logOptions(options.Folder()))
	must(t, err)
	must(t, (&Group{raftLog: l}).become(identity{Cluster: "x", Name: "a", ID: 1}))
	must(t, l.Close())
	_, err = startAlone(options)
	wantError(t, err, "data of its own")
	wantRecovery(t, options)
}

func makeFixture(t *testing.T, path string) {
	addresses := map[string]string{}
	for i, name := range []string{"a", "b", "c"} {
		addresses[name] = net.JoinHostPort("127.0.0.1", fmt.Sprint(21781+i))
	}
	var machines []*machine
	for name := range addresses {
		n, err := Start(Config{Name: name, Addresses: addresses, Secret: []byte("secret"), LogSize: 1 << 20, Folder: fixtureOptions(t.TempDir()).Folder(), Log: zerolog.Nop()})
		must(t, err)
		t.Cleanup(func() { _ = n.Stop() })
		machines = append(machines, &machine{Node: n})
	}
	r := awaitOffice(t, machines)
	awaitLogFormat(t, machines, store.NewestFormat)
	for range fixtureCommits {
		must(t, r.commit(0))
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(t, archive.AddFS(os.DirFS(r.group.node.config.Folder.Dir)))
	must(t, archive.Close())
	must(t, os.WriteFile(path, packed.Bytes(), 0o644))
}
