package harness

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// moduleRoot is the way to go.mod from a test, which runs in its own folder under tests/.
const moduleRoot = "../.."

// buildFlags has -race when the tests themselves are built with it.
var buildFlags []string

// executable builds cairnmq on first use and returns its path.
var executable = sync.OnceValues(func() (string, error) {
	if err := WatchSources(); err != nil {
		return "", err
	}
	path := filepath.Join(scratchDir, "cairnmq")
	return path, Build(path, buildFlags...)
})

// Build puts a cairnmq binary at path.
//
// Every folder of tests is a process of its own and needs the binary. "go build" would link
// it again for each of them, whereas "go run" keeps what it links in the build cache. So this
// is a "go run" that copies the program instead of starting it.
func Build(path string, flags ...string) error {
	args := slices.Concat([]string{"run", "-buildvcs=false", "-exec", "cp"}, flags, []string{moduleRoot + "/cmd/cairnmq", path})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build cairnmq: %w\n%s", err, out)
	}
	return nil
}

// WatchSources lists the module's folders, so that the go command counts their files among
// the test's inputs. The tests do not import the broker, so without this a cached pass would
// be replayed after the broker had changed.
func WatchSources() error {
	return filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != moduleRoot && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return err
	})
}

// BuildWith builds cairnmq as if some files had been edited. Each has pairs of an old text and a new one.
func BuildWith(t *testing.T, edits map[string][]string) (binary string) {
	t.Helper()
	replacements := map[string]string{}
	for file, pairs := range edits {
		file = filepath.Join(moduleRoot, file)
		source, err := os.ReadFile(file)
		Must(t, err)
		for pair := range slices.Chunk(pairs, 2) {
			if !strings.Contains(string(source), pair[0]) {
				t.Fatalf("%s no longer has %q", file, pair[0])
			}
		}
		replacements[file] = FileOf(t, strings.NewReplacer(pairs...).Replace(string(source)))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replacements})
	Must(t, err)
	binary = filepath.Join(t.TempDir(), "cairnmq")
	Must(t, Build(binary, "-overlay", FileOf(t, string(overlay))))
	return binary
}
