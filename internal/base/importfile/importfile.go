// Package importfile finds the files of definitions that a path names, for a
// broker that starts and for the import command. It does not interpret them.
package importfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// File is one document of definitions.
type File struct {
	// Name tells it from the others of an import. It may be empty if there are none.
	Name string
	Text []byte
}

// Read returns the file at a path, or the files of a folder in order of name, and a warning for what it passes over.
func Read(path string) (files []File, warnings []string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if info.IsDir() {
		return readFolder(path)
	}
	text, err := os.ReadFile(path)
	return []File{{Text: text}}, nil, err
}

func readFolder(folder string) (files []File, warnings []string, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		// Kubernetes, editors and macOS keep their own files under hidden names.
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		file, skipped, err := readEntry(folder, entry.Name())
		if err != nil {
			return nil, nil, err
		}
		if skipped != "" {
			warnings = append(warnings, fmt.Sprintf("ignored '%s' in the folder: %s", entry.Name(), skipped))
		} else {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		warnings = append(warnings, "the folder has no definitions")
	}
	return files, warnings, nil
}

// readEntry returns a file of a folder, or why it is passed over.
func readEntry(folder, name string) (_ File, skipped string, err error) {
	path := filepath.Join(folder, name)
	info, err := os.Stat(path) // which follows the links that a mounted ConfigMap is made of
	if err != nil {
		return File{}, "", err
	}
	if !info.Mode().IsRegular() {
		return File{}, "it is not a file", nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return File{}, "", err
	}
	// RabbitMQ imports a file of any name. Only one that claims to be JSON is worth stopping a start for.
	if !strings.EqualFold(filepath.Ext(name), ".json") && !json.Valid(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		return File{}, "it is not JSON", nil
	}
	return File{name, text}, "", nil
}
