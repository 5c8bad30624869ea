package sqs

import (
	"net/http"
	"slices"
)

// maxEntries bounds a batch, and the messages of a receive.
const maxEntries = 10

// entry is the part of a batch's entry, and of its result, that ties the two together.
type entry struct {
	ID string `json:"Id"`
}

func (e entry) id() string { return e.ID }

type failedEntry struct {
	entry
	SenderFault   bool
	Code, Message string
}

// checkBatch makes the checks that refuse a batch whole.
func checkBatch[Entry interface{ id() string }](action string, entries []Entry) error {
	const longestID = 80
	switch {
	case len(entries) == 0:
		return emptyBatchRequest.errorf("There should be at least one %sRequestEntry in the request.", action)
	case len(entries) > maxEntries:
		return tooManyEntries.errorf("Maximum number of entries per request are %d. You have sent %d.", maxEntries, len(entries))
	}
	for i, e := range entries {
		if !isName(e.id(), longestID, "-_") {
			return invalidBatchEntryID.errorf("A batch entry id can only contain alphanumeric characters, hyphens and underscores. It can be at most 80 letters long.")
		}
		if slices.ContainsFunc(entries[:i], func(earlier Entry) bool { return earlier.id() == e.id() }) {
			return batchEntryIDsNotDistinct.errorf("Id %s repeated.", e.id())
		}
	}
	return nil
}

// failed blames the sender only if the same entry would fail again, since libraries retry the others.
func (c *call) failed(e entry, err error) failedEntry {
	refused := c.refusalOf(err)
	passing := refused.errorKind == overLimit || refused.status >= http.StatusInternalServerError
	return failedEntry{entry: e, SenderFault: !passing, Code: refused.code, Message: refused.message}
}
