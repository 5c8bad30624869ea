package store

import "errors"

// forgetIDs deletes all that de-duplication remembers, and reports whether there was any. It is for a
// damaged folder, where the message of any id may be lost. That id would have its publisher's next try
// dropped as a repeat, and if it lasts as long as its message is queued, nothing would ever free it.
func (m *mender) forgetIDs() (forgot bool, err error) {
	for _, kind := range []byte{kindIDWindow, kindLiveID} {
		from, to := []byte{kind}, []byte{kind + 1}
		last, readErr := m.LastKey(from, to)
		err = errors.Join(err, readErr)
		if last != nil {
			forgot, err = true, errors.Join(err, m.DeleteRange(from, to))
		}
	}
	return forgot, err
}
