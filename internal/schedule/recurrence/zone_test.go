package recurrence

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Governments change their clocks, so the zones must follow each new Go in go.mod.
func TestTheZonesAreThoseOfOurGo(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "go{{.GoVersion}}").Output()
	if err != nil {
		t.Skipf("this needs the go command: %v", err)
	}
	wanted := strings.TrimSpace(string(output))
	output, err = exec.CommandContext(t.Context(), "go", "env", "GOVERSION", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	version, root, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	if version != wanted {
		t.Skipf("this needs %s, and has %s", wanted, version)
	}
	current, err := os.ReadFile(filepath.Join(root, "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Skipf("this needs Go's own zones: %v", err)
	}
	if string(current) != zoneArchive {
		t.Errorf("%s has other zones: run go generate ./internal/schedule/recurrence", version)
	}
}
