package kv

import (
	"bytes"
	"strings"
	"syscall"
	"testing"

	"github.com/rs/zerolog"
)

func TestAnErrorOfTheLogIsReportedAtTheLevelThatIsWrittenOutAtOnce(t *testing.T) {
	var out bytes.Buffer
	_ = zeroingFS{log: zerolog.New(&out)}.report(syscall.ENOSPC)
	if line := out.String(); !strings.Contains(line, `"level":"fatal"`) || !strings.Contains(line, syscall.ENOSPC.Error()) {
		t.Errorf("the log has %s", line)
	}
}
