package schedule

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Wait reads a header of milliseconds, in any of the forms that a delay may have. Unlike a delay it must not be negative.
func Wait(header string, value message.Value) (time.Duration, error) {
	if millis, ok := value.Millis(); ok && millis < 0 {
		return 0, invalid(header, "%s is below the minimum, 0", value)
	}
	wait, err := DueAfter(header, value, 0)
	return time.Duration(wait), err
}
