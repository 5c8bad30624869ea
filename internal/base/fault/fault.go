// Package fault classifies the requests that the broker refuses. Each protocol
// turns a Kind into its own reply code; the text is shown to the client as is.
package fault

import "fmt"

// Kind is a class of refusal. Match it with errors.Is.
type Kind string

// The kinds of refusal.
const (
	AccessRefused Kind = "access refused"
	NotFound      Kind = "not found"
	Locked        Kind = "resource locked"
	Precondition  Kind = "precondition failed"
	Unsupported   Kind = "not implemented"
	// Conflict is a sound request that the present state stands against. Only the management API makes such.
	Conflict Kind = "conflict"
	// Unavailable is a request for what another shard serves, or none does at the moment. It may succeed later.
	Unavailable Kind = "unavailable"
)

func (k Kind) Error() string { return string(k) }

// Errorf returns a refusal of this kind whose text is the formatted detail alone.
func (k Kind) Errorf(format string, args ...any) error {
	return &refusal{kind: k, detail: fmt.Sprintf(format, args...)}
}

type refusal struct {
	kind   Kind
	detail string
}

func (r *refusal) Error() string { return r.detail }
func (r *refusal) Unwrap() error { return r.kind }

// Object names a queue or an exchange in RabbitMQ's words, which clients parse.
func Object(kind, name, vhost string) string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", kind, name, vhost)
}

// Inequivalent refuses a redeclaration that differs from what exists.
func Inequivalent(object, argument, received, current string) error {
	return Precondition.Errorf("inequivalent arg '%s' for %s: received %s but current is %s",
		argument, object, received, current)
}

// InvalidArgument refuses a declaration for the value of one argument.
func InvalidArgument(object, argument, why string) error {
	return Precondition.Errorf("invalid arg '%s' for %s: %s", argument, object, why)
}
