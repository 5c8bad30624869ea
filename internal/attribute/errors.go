package attribute

import (
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// Each refusal matches one of these, which stand for errors of SQS, and also fault.Precondition.
// Its text is SQS's where programs may go by that.
var (
	// ErrName is InvalidAttributeName.
	ErrName = errors.New("invalid attribute name")
	// ErrValue is InvalidAttributeValue.
	ErrValue = errors.New("invalid attribute value")
	// ErrParameter is InvalidParameterValue.
	ErrParameter = errors.New("invalid parameter value")
	// ErrExists is QueueNameExists.
	ErrExists = errors.New("the queue exists with other attributes")
	// ErrOverLimit is OverLimit.
	ErrOverLimit = errors.New("over a limit")
)

type refusal struct {
	kind error
	text string
}

func (r *refusal) Error() string   { return r.text }
func (r *refusal) Unwrap() []error { return []error{r.kind, fault.Precondition} }

// Refuse returns a refusal of one of those kinds, whose text is the formatted detail alone.
func Refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func invalidValue(name, reason string) error {
	return Refuse(ErrValue, "Invalid value for the parameter %s. Reason: %s.", name, reason)
}

func invalidParameter(name, value, reason string) error {
	return Refuse(ErrParameter, "Value %.300s for parameter %s is invalid. Reason: %s.", value, name, reason)
}
