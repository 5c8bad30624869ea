package importfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestAFolderGivesItsDefinitionsInOrderOfName(t *testing.T) {
	folder := t.TempDir()
	err := errors.Join(os.Mkdir(filepath.Join(folder, "..data"), 0o700), os.Mkdir(filepath.Join(folder, "old.json"), 0o700))
	for name, text := range map[string]string{
		"30-users": "\uFEFF{}", "20.JSON": "{", "..data/10.json": "{}", "._10.json": "\x00", "README.md": "# Ours",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	err = errors.Join(err, os.Symlink("..data/10.json", filepath.Join(folder, "10.json")))
	if err != nil {
		t.Fatal(err)
	}
	files, warnings, err := Read(folder)
	want := []File{{"10.json", []byte("{}")}, {"20.JSON", []byte("{")}, {"30-users", []byte("\uFEFF{}")}}
	wantWarnings := []string{"ignored 'README.md' in the folder: it is not JSON", "ignored 'old.json' in the folder: it is not a file"}
	if err != nil || !reflect.DeepEqual(files, want) || !reflect.DeepEqual(warnings, wantWarnings) {
		t.Fatalf("got %q, %q, %v", files, warnings, err)
	}
}

func TestAnEmptyFolderIsWarnedOfAndABrokenLinkRefused(t *testing.T) {
	folder := t.TempDir()
	if files, warnings, err := Read(folder); len(files) != 0 || len(warnings) != 1 || err != nil {
		t.Fatalf("got %q, %q, %v", files, warnings, err)
	}
	if err := os.Symlink("gone", filepath.Join(folder, "users.json")); err != nil {
		t.Fatal(err)
	}
	if _, _, err := Read(folder); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
}
