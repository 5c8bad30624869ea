package kv

import (
	"sync"
	"time"
)

// folderSize is the last measure of a folder. Taking one costs a call for each file, so it is kept a thousand times as long as it took.
type folderSize struct {
	mu    sync.Mutex
	bytes int64
	until time.Time
}

// FolderUsage is DiskUsage for all files in the data folder, with its logs and its ballast.
func (d *DB) FolderUsage() (used, free int64) {
	s := &d.folderSize
	s.mu.Lock()
	defer s.mu.Unlock()
	if start := time.Now(); !start.Before(s.until) {
		s.bytes = sizeOfFolder(d.fs, d.dir)
		s.until = start.Add(1000 * time.Since(start))
	}
	return s.bytes, d.freeSpace()
}

// sizeOfFolder counts blocks, as du does. It passes over what is deleted meanwhile, or cannot be read.
func sizeOfFolder(fs FS, dir string) (bytes int64) {
	names, _ := fs.List(dir)
	for _, name := range names {
		path := fs.PathJoin(dir, name)
		if info, err := fs.Stat(path); err == nil && info.IsDir() {
			bytes += sizeOfFolder(fs, path)
		} else if err == nil {
			bytes += spaceTakenBy(info)
		}
	}
	return bytes
}
