package tablejson

import (
	"encoding/json"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// FuzzConvert checks that every table can be shown as JSON, and that all JSON that is accepted makes a valid table.
func FuzzConvert(f *testing.F) {
	f.Add([]byte(`{"a": [1, 2.5, "b", null, true, {"c": 1e30}]}`))
	f.Add([]byte("\x01aD\x02\x00\x00\x00\x05\x01bf\x7f\xc0\x00\x00\x01cA\x00\x00\x00\x06x\x00\x00\x00\x01\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if table, err := message.ParseTable(data); err == nil {
			if _, err := json.Marshal(Members(table)); err != nil {
				t.Fatal(err)
			}
		}
		var members map[string]any
		if json.Unmarshal(data, &members) != nil {
			return
		}
		if table, err := Table(members); err == nil {
			if _, err := message.ParseTable([]byte(table.Encoded())); err != nil {
				t.Fatal(err)
			}
		}
	})
}
