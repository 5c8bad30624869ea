package kv

import (
	"errors"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/rs/zerolog"
)

func TestAnErrorOfTheWriteAheadLogIsLoggedBeforePebbleHearsOfIt(t *testing.T) {
	for _, failing := range []errorfs.OpKind{errorfs.OpCreate, errorfs.OpFileWrite, errorfs.OpFileWriteAt, errorfs.OpFileSyncData} {
		var logged strings.Builder
		fs := zeroingFS{errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == failing {
				return errors.New("no space left")
			}
			return nil
		})), zerolog.New(&logged), &syncMarks{}}
		file, err := fs.Create("000001.log", vfs.WriteCategoryUnspecified)
		if err == nil {
			_, err = file.Write([]byte("record"))
			err = errors.Join(err, file.SyncData(), file.Close())
		}
		if err == nil || !strings.Contains(logged.String(), "no space left") || !strings.Contains(logged.String(), `"level":"fatal"`) {
			t.Errorf("operation %d returned %v, and logged %q", failing, err, logged.String())
		}
	}
}
