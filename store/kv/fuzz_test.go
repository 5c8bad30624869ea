package kv

import (
	"reflect"
	"testing"
)

// FuzzChanges reads any bytes as a list of changes. What passes must come back as it was read.
func FuzzChanges(f *testing.F) {
	f.Add(change{changeDelete, []byte("c"), nil, 9}.appendTo(change{key: []byte("d"), value: []byte("value")}.appendTo(NoChanges(FirstFormat))))
	f.Fuzz(func(t *testing.T, value []byte) {
		if changes, err := decodeChanges(nil, value); err == nil {
			list := NoChanges(FirstFormat)
			for _, c := range changes {
				list = c.appendTo(list)
			}
			if again, err := decodeChanges(nil, list); err != nil || !reflect.DeepEqual(again, changes) {
				t.Fatalf("%v came back as %v: %v", changes, again, err)
			}
		}
	})
}
