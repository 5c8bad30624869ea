package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access/pattern"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/queue"
)

func checkNamed(name string) error {
	if name == "" {
		return fault.Precondition.Errorf("it has no name")
	}
	return fault.CheckNames(name)
}

// checkDeclared is for a queue or an exchange. A client's declaration loses its line ends, and could not name it.
func checkDeclared(name string, arguments message.Table) error {
	if withoutLineEnds.Replace(name) != name {
		return fault.Precondition.Errorf("its name has a line end")
	}
	return cmp.Or(checkNamed(name), stored.CheckArguments(arguments))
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

func (v VHost) check() error {
	if v.DefaultQueueType == "" {
		return checkNamed(v.Name)
	}
	return cmp.Or(checkNamed(v.Name),
		checkChoice("default_queue_type", v.DefaultQueueType, queue.TypeClassic, queue.TypeQuorum, queue.TypeStream))
}

func (u user) check() error      { return cmp.Or(checkNamed(u.Name), u.Password.Check()) }
func (p Parameter) check() error { return checkNamed(p.Name) }

func (p Permission) check() error {
	return cmp.Or(checkRight("configure", p.Configure), checkRight("write", p.Write), checkRight("read", p.Read))
}

func (p TopicPermission) check() error {
	return cmp.Or(fault.CheckNames(p.Exchange), checkRight("write", p.Write), checkRight("read", p.Read))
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
