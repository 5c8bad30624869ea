package sqs

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/sigv4"
)

// errorKind is one of SQS's errors. SDKs choose the class of their exception by its shape, and programs compare its code.
type errorKind struct {
	shape, code string
	status      int
}

func plainKind(name string, status int) errorKind { return errorKind{name, name, status} }

func prefixedKind(shape string) errorKind {
	return errorKind{shape, "AWS.SimpleQueueService." + shape, http.StatusBadRequest}
}

var (
	queueDoesNotExist = errorKind{"QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue", http.StatusBadRequest}
	queueNameExists   = errorKind{"QueueNameExists", "QueueAlreadyExists", http.StatusBadRequest}
	invalidParameter  = errorKind{"InvalidParameterValueException", "InvalidParameterValue", http.StatusBadRequest}
	missingParameter  = errorKind{"MissingRequiredParameterException", "MissingParameter", http.StatusBadRequest}

	messageNotInflight       = prefixedKind("MessageNotInflight")
	unsupportedOperation     = prefixedKind("UnsupportedOperation")
	emptyBatchRequest        = prefixedKind("EmptyBatchRequest")
	tooManyEntries           = prefixedKind("TooManyEntriesInBatchRequest")
	batchEntryIDsNotDistinct = prefixedKind("BatchEntryIdsNotDistinct")
	invalidBatchEntryID      = prefixedKind("InvalidBatchEntryId")
	batchRequestTooLong      = prefixedKind("BatchRequestTooLong")

	invalidAction          = plainKind("InvalidAction", http.StatusBadRequest)
	malformedRequest       = plainKind("SerializationException", http.StatusBadRequest)
	requestTimeout         = plainKind("RequestTimeout", http.StatusBadRequest)
	invalidAttributeName   = plainKind("InvalidAttributeName", http.StatusBadRequest)
	invalidAttributeValue  = plainKind("InvalidAttributeValue", http.StatusBadRequest)
	invalidMessageContents = plainKind("InvalidMessageContents", http.StatusBadRequest)
	receiptHandleIsInvalid = plainKind("ReceiptHandleIsInvalid", http.StatusNotFound)
	invalidAddress         = plainKind("InvalidAddress", http.StatusNotFound)
	resourceNotFound       = plainKind("ResourceNotFoundException", http.StatusNotFound)

	incompleteSignature   = plainKind("IncompleteSignature", http.StatusBadRequest)
	missingAuthentication = plainKind("MissingAuthenticationToken", http.StatusForbidden)
	invalidClientTokenID  = plainKind("InvalidClientTokenId", http.StatusForbidden)
	signatureDoesNotMatch = plainKind("SignatureDoesNotMatch", http.StatusForbidden)
	accessDenied          = errorKind{"AccessDeniedException", "AccessDenied", http.StatusForbidden}

	overLimit          = plainKind("OverLimit", http.StatusForbidden)
	requestThrottled   = plainKind("RequestThrottled", http.StatusForbidden)
	internalFailure    = plainKind("InternalFailure", http.StatusInternalServerError)
	serviceUnavailable = plainKind("ServiceUnavailable", http.StatusServiceUnavailable)
)

// causes gives the errors of other packages their kinds. The first match counts, since the special ones are also of a fault.Kind.
var causes = []struct {
	cause error
	kind  errorKind
}{
	{sigv4.ErrMissing, missingAuthentication},
	{sigv4.ErrIncomplete, incompleteSignature},
	{sigv4.ErrUnknownKey, invalidClientTokenID},
	{sigv4.ErrMismatch, signatureDoesNotMatch},
	{sigv4.ErrExpired, signatureDoesNotMatch},
	{sigv4.ErrThrottled, requestThrottled},
	{attribute.ErrName, invalidAttributeName},
	{attribute.ErrValue, invalidAttributeValue},
	{attribute.ErrParameter, invalidParameter},
	{attribute.ErrExists, queueNameExists},
	{attribute.ErrOverLimit, overLimit},
	{front.ErrBusy, requestThrottled},
	{broker.ErrNoRoom, overLimit},
	{broker.ErrTooManyInFlight, overLimit},
	{fault.AccessRefused, accessDenied},
	{fault.Precondition, invalidParameter},
	{fault.Locked, unsupportedOperation},
	{fault.Unsupported, unsupportedOperation},
	{fault.Conflict, unsupportedOperation},
	{context.Canceled, serviceUnavailable},
}

// refusal is an error as the caller is told of it. Where SQS's wording is known it is kept, since programs look for it.
type refusal struct {
	errorKind
	message string
}

func (r *refusal) Error() string { return r.message }

func (k errorKind) errorf(format string, args ...any) *refusal {
	return &refusal{k, fmt.Sprintf(format, args...)}
}

var errNoQueue = queueDoesNotExist.errorf("The specified queue does not exist.")

func missing(parameter string) error {
	return missingParameter.errorf("The request must contain the parameter %s.", parameter)
}

func invalidValue(parameter string, value any, reason string) error {
	return invalidParameter.errorf("Value %.200s for parameter %s is invalid. Reason: %s.", fmt.Sprint(value), parameter, reason)
}

// inRange returns a number that must be within bounds, or the default if it is absent.
func inRange(parameter string, given *int64, absent, least, most int64) (int64, error) {
	if given == nil {
		return absent, nil
	}
	if *given < least || *given > most {
		return 0, invalidValue(parameter, *given, fmt.Sprintf("Must be between %d and %d, if provided", least, most))
	}
	return *given, nil
}

func (h *handler) refusalOf(err error) *refusal {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	for _, known := range causes {
		if errors.Is(err, known.cause) {
			return known.kind.errorf("%v", err)
		}
	}
	if errors.Is(err, fault.Unavailable) {
		return serviceUnavailable.errorf("%v", err)
	}
	if errors.Is(err, fault.NotFound) {
		return errNoQueue
	}
	h.Log.Error().Err(err).Msg("an SQS call failed")
	return internalFailure.errorf("The call failed; the broker's log has the cause.")
}

func (r *refusal) write(w http.ResponseWriter) {
	party := "Sender"
	if r.status >= http.StatusInternalServerError {
		party = "Receiver"
	}
	w.Header().Set("X-Amzn-Query-Error", r.code+";"+party)
	writeJSON(w, r.status, map[string]string{"__type": "com.amazonaws.sqs#" + r.shape, "message": r.message})
}
