package kv

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Damage near the end of a log looks like a write that a crash cut off, and a log that was
// shortened or deleted looks like nothing at all. So after each sync, the length that is now
// durable goes into a small file beside the logs, and the next start holds them to it.
//
// That file is never synced, and so adds no wait to a commit. Whatever version of it outlasts a
// crash is true: it is exact after the process is killed, and some seconds behind after a power cut.
//
// It has markCount pairs of a file number and a length, then a checksum.
const (
	marksName = "synced"
	// markCount is more than the logs and manifests that are in use at one time.
	markCount, markSize = 8, 16
	// manifestBit is set in the file number of a manifest, and segmentBit in that of a journal's segment.
	manifestBit, segmentBit = 1 << 63, 1 << 62
)

type syncMark struct{ file, length uint64 }

type syncMarks struct {
	mu      sync.Mutex
	file    vfs.File            // nil if it could not be created, or is closed
	marks   [markCount]syncMark // the latest first
	encoded []byte
}

// readSyncMarks returns the synced lengths by file number. A file that is missing or torn proves nothing, and gives none.
func readSyncMarks(fs vfs.FS, dir string) map[uint64]int {
	const size = markCount * markSize
	content, _ := readFile(fs, fs.PathJoin(dir, marksName))
	if len(content) != size+crc32.Size || maskChecksum(crc32.Checksum(content[:size], castagnoli)) != binary.LittleEndian.Uint32(content[size:]) {
		return nil
	}
	lengths := map[uint64]int{}
	for mark := range slices.Chunk(content[:size], markSize) {
		lengths[binary.LittleEndian.Uint64(mark)] = int(binary.LittleEndian.Uint64(mark[8:]))
	}
	return lengths
}

// open keeps the marks of the last run, which hold until Pebble has flushed that run's logs.
func (m *syncMarks) open(fs vfs.FS, dir string) error {
	earlier := readSyncMarks(fs, dir)
	for _, file := range slices.Sorted(maps.Keys(earlier)) {
		m.note(file, int64(earlier[file]))
	}
	file, err := fs.OpenReadWrite(fs.PathJoin(dir, marksName), vfs.WriteCategoryUnspecified)
	if err == nil {
		m.file = file
	}
	return err
}

// note records that so much of a file has been synced. The mark that has waited longest makes room for a new one.
func (m *syncMarks) note(file uint64, length int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	replaced := slices.IndexFunc(m.marks[:], func(mark syncMark) bool { return mark.file == file })
	if replaced < 0 {
		replaced = markCount - 1
	}
	copy(m.marks[1:], m.marks[:replaced])
	m.marks[0] = syncMark{file, uint64(length)}
	if m.file == nil {
		return
	}
	m.encoded = m.encoded[:0]
	for _, mark := range m.marks {
		m.encoded = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(m.encoded, mark.file), mark.length)
	}
	m.encoded = binary.LittleEndian.AppendUint32(m.encoded, maskChecksum(crc32.Checksum(m.encoded, castagnoli)))
	_, _ = m.file.WriteAt(m.encoded, 0) // if this fails, the earlier marks are still true
}

func (m *syncMarks) close() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.file != nil {
		err, m.file = m.file.Close(), nil
	}
	return err
}
