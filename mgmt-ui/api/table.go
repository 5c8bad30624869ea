package api

import (
	"bytes"
	"encoding/json"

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
	var members map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&members); err != nil {
		return err
	}
	t.Table, err = tablejson.Table(members)
	return err
}
