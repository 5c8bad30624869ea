package broker

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/access/pattern"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

const maxNameLength = 255

// checkNames refuses what AMQP's short strings could not carry.
func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > maxNameLength || !utf8.ValidString(name) {
			return fault.Precondition.Errorf("a name must be UTF-8 of at most %d bytes, and %.40q is not", maxNameLength, name)
		}
	}
	return nil
}

func checkNamed(name string) error {
	if name == "" {
		return fault.Precondition.Errorf("it has no name")
	}
	return checkNames(name)
}

// checkDeclared is for a queue or an exchange. A client's declaration loses its line ends, and could not name it.
func checkDeclared(name string, arguments message.Table) error {
	if withoutLineEnds.Replace(name) != name {
		return fault.Precondition.Errorf("its name has a line end")
	}
	return firstError(checkNamed(name), checkStorable(arguments))
}

func checkChoice(what, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return fault.Precondition.Errorf("%s is '%s', and must be one of %s", what, value, strings.Join(choices, ", "))
	}
	return nil
}

func checkPattern(source string) error {
	_, err := pattern.Compile(source)
	return err
}

// checkRight says which of a permission's patterns is wrong.
func checkRight(right, source string) error {
	if err := checkPattern(source); err != nil {
		return fmt.Errorf("%s: %w", right, err)
	}
	return nil
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func (v VHost) check() error {
	if v.DefaultQueueType == "" {
		return checkNamed(v.Name)
	}
	return firstError(checkNamed(v.Name),
		checkChoice("default_queue_type", v.DefaultQueueType, queue.TypeClassic, queue.TypeQuorum, queue.TypeStream))
}

func (u user) check() error      { return firstError(checkNamed(u.Name), u.Password.Check()) }
func (p Parameter) check() error { return checkNamed(p.Name) }

func (p Permission) check() error {
	return firstError(checkRight("configure", p.Configure), checkRight("write", p.Write), checkRight("read", p.Read))
}

func (p TopicPermission) check() error {
	return firstError(checkNames(p.Exchange), checkRight("write", p.Write), checkRight("read", p.Read))
}

func (l Limit) check() error {
	if l.User != "" && l.VHost != "" {
		return fault.Precondition.Errorf("a limit is for a user or for a vhost, not both")
	}
	if l.User != "" {
		return checkChoice("the limit", l.Name, MaxConnections, MaxChannels)
	}
	return checkChoice("the limit", l.Name, MaxConnections, MaxQueues)
}
