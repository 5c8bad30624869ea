package backup

import (
	"bytes"
	"crypto/sha256"
	"io"
	"slices"
	"testing"
)

func read(file []byte) (records []string, err error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	err = r.Each(func(key, value []byte) error {
		records = append(records, r.Format, string(key), string(value))
		return nil
	})
	return records, err
}

func TestOnlyAWholeAndUnchangedBackupIsRead(t *testing.T) {
	var file bytes.Buffer
	err := Write(&file, "7", func(visit Visitor) error {
		_ = visit([]byte("a"), nil)
		return visit([]byte("b"), []byte("value"))
	})
	if got, readErr := read(file.Bytes()); err != nil || readErr != nil || !slices.Equal(got, []string{"7", "a", "", "7", "b", "value"}) {
		t.Fatal(got, err, readErr)
	}
	for i := range file.Len() {
		changed := bytes.Clone(file.Bytes())
		changed[i] ^= 0x81
		for what, damaged := range map[string][]byte{"changed": changed, "cut": file.Bytes()[:i], "grown": slices.Insert(bytes.Clone(file.Bytes()), i+1, 0)} {
			if _, err := read(damaged); err == nil {
				t.Errorf("%s at byte %d, it was read", what, i)
			}
		}
	}
}

// FuzzReader checks that a file which is accepted has the checksum of the records that were read from it.
func FuzzReader(f *testing.F) {
	f.Add([]byte(magic + "1\n\x01a\x00\x01b\x05value\x00"))
	f.Add([]byte(magic + "1\n\xff\xff\xff\xff\x03"))
	f.Fuzz(func(t *testing.T, content []byte) {
		sum := sha256.Sum256(content) // which no fuzzer would find
		r, err := NewReader(io.MultiReader(bytes.NewReader(content), bytes.NewReader(sum[:])))
		if err != nil {
			return
		}
		var again bytes.Buffer
		if Write(&again, r.Format, r.Each) == nil && !bytes.HasSuffix(again.Bytes(), sum[:]) {
			t.Fatalf("%q was written again as %q", content, again.Bytes())
		}
	})
}
