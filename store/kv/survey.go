package kv

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// survey is what a database's manifest and write-ahead logs say of themselves. It is made before
// Pebble opens the folder, because Pebble takes most damage in either for the end of the file,
// and goes on to delete the evidence, and the tables that the rest of a manifest would have named.
type survey struct {
	fs    vfs.FS
	dir   string
	marks map[uint64]int

	// tables and logs are the paths of all that the folder has, by file number.
	tables, logs map[uint64]string
	manifest     logContent
	manifestPath string
	// manifestSound says that the manifest names all the tables that are in use.
	manifestSound bool
	// The logs before firstLog are spent: all that they hold is in tables.
	firstLog uint64

	damage []Damage
	// doubt, unless nil, is an end of a log that either a power cut or damage may have left.
	doubt *Damage
}

var numberedFile = regexp.MustCompile(`^(\d+)\.(?:log|sst)$|^MANIFEST-(\d+)$`)

// fileNumber returns the number of a log, a table or a manifest, and 0 for any other name.
func fileNumber(name string) uint64 {
	var number uint64
	if match := numberedFile.FindStringSubmatch(name); match != nil {
		number, _ = strconv.ParseUint(match[1]+match[2], 10, 64)
	}
	return number
}

func readFile(fs vfs.FS, path string) ([]byte, error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	content := make([]byte, info.Size())
	n, err := io.ReadFull(file, content)
	return content[:n], err
}

// surveyFolder changes nothing. The caller holds the folder's lock.
func surveyFolder(fs vfs.FS, dir string) (*survey, error) {
	s := &survey{fs: fs, dir: dir, marks: readSyncMarks(fs, dir), tables: map[uint64]string{}, logs: map[uint64]string{}}
	names, listErr := fs.List(dir)
	manifest, err := atomicfs.ReadMarker(fs, dir, "manifest")
	err = errors.Join(listErr, err)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if number := fileNumber(name); number != 0 && isLog(name) {
			s.logs[number] = fs.PathJoin(dir, name)
		} else if number != 0 && isTable(name) {
			s.tables[number] = fs.PathJoin(dir, name)
		}
	}
	if err := s.checkManifest(manifest); err != nil {
		return nil, err
	}
	if err := s.checkVersionMarker(names); err != nil {
		return nil, err
	}
	for _, number := range s.liveLogs() {
		if err := s.checkLog(number); err != nil {
			return nil, err
		}
	}
	// Without all of the manifest, a log that is gone may have been spent.
	for _, number := range slices.Sorted(maps.Keys(s.marks)) {
		if s.manifestSound && s.firstLog <= number && number < manifestBit && s.marks[number] > trailerSize && s.logs[number] == "" {
			s.found(fs.PathJoin(dir, fmt.Sprintf("%06d.log", number)), "is missing, and had %d bytes of commits", s.marks[number])
		}
	}
	return s, nil
}

// checkVersionMarker counts on Pebble to write that marker before its first file of options.
func (s *survey) checkVersionMarker(names []string) error {
	version, err := atomicfs.ReadMarker(s.fs, s.dir, "format-version")
	if err == nil && version == "" && slices.ContainsFunc(names, isOptions) {
		s.foundNoMarker("format-version")
	}
	return err
}

func isOptions(name string) bool { return strings.HasPrefix(name, "OPTIONS-") }

func (s *survey) foundNoMarker(marker string) {
	s.found(s.fs.PathJoin(s.dir, "marker."+marker+".*"), "is missing: it is an empty file, which a copy may have left out")
}

func (s *survey) found(path, format string, args ...any) {
	s.damage = append(s.damage, Damage{path, fmt.Sprintf(format, args...)})
}

// read returns what can be read of a file. One that the disk fails to give, or that is missing, is damaged.
// Any other error, such as a lack of rights, says nothing about the file.
func (s *survey) read(path string) (content []byte, whole bool, err error) {
	content, err = readFile(s.fs, path)
	if problem := unreadable(err); problem != "" {
		s.found(path, "%s", problem)
		return content, false, nil
	}
	return content, err == nil, err
}

// liveLogs returns the numbers of the logs that a start would replay, oldest first.
func (s *survey) liveLogs() []uint64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.logs)), func(number uint64) bool { return number < s.firstLog })
}

func (s *survey) checkLog(number uint64) error {
	path := s.logs[number]
	content, whole, err := s.read(path)
	if !whole {
		return err
	}
	log := logContent{content, uint32(number)}
	end := log.soundTo()
	// A log is closed and synced before the next one is created.
	superseded := number < slices.Max(s.liveLogs())
	switch {
	case s.marks[number] > end+trailerSize:
		s.found(path, "is damaged at byte %d, of %d that had been synced", end, s.marks[number])
	case end == len(content) || log.hasTrailerAt(end):
	case superseded || log.provesSynced(end):
		s.found(path, "is damaged at byte %d, which had been synced", end)
	case log.goesOnAfter(end):
		s.doubt = &Damage{path, fmt.Sprintf("ends in a broken commit at byte %d", end)}
	}
	return nil
}
