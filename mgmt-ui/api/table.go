package api

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
)

// table is a field table as a JSON object.
type table struct{ message.Table }

func (t table) MarshalJSON() ([]byte, error) {
	if t.Empty() {
		return []byte("{}"), nil
	}
	return json.Marshal(tablejson.Members(t.Table))
}

func (t *table) UnmarshalJSON(text []byte) (err error) {
	if isEmptyArray(text) {
		return nil
	}
	// Decoding takes many times the size of the text. No table that fits a frame needs this much of it.
	if len(text) > defaultBodyLimit {
		return fmt.Errorf("a table has %d bytes of JSON, and may have %d", len(text), defaultBodyLimit)
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		return err
	}
	t.Table, err = tablejson.Table(object)
	return err
}
