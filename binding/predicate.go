package binding

import (
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

const matchArgument = "x-match"

// predicate is what the arguments of a headers binding ask of a message.
type predicate struct {
	conditions []message.Field // a void value asks only that the header be present
	needsAll   bool            // otherwise one is enough
}

func parsePredicate(arguments message.Table) (predicate, error) {
	mode := "all"
	if value := arguments.Get(matchArgument); value.Present() {
		if value.Tag() != message.TagString {
			return predicate{}, fault.Precondition.Errorf(
				"Invalid x-match field type '%c'; expected longstr", value.Tag())
		}
		mode, _ = value.Text()
	}
	quantifier, withX := strings.CutSuffix(mode, "-with-x")
	if quantifier != "all" && quantifier != "any" {
		return predicate{}, fault.Precondition.Errorf(
			"Invalid x-match field value %q; expected all, any, all-with-x, or any-with-x", mode)
	}
	p := predicate{needsAll: quantifier == "all"}
	for name, value := range arguments.All() {
		if name != matchArgument && (withX || !strings.HasPrefix(name, "x-")) {
			p.conditions = append(p.conditions, message.Field{Name: name, Value: value})
		}
	}
	return p, nil
}

func (p predicate) holds(headers message.Table) bool {
	for _, condition := range p.conditions {
		value := headers.Get(condition.Name)
		met := value.Present() && (condition.Value.Tag() == message.TagVoid || condition.Value.Equal(value))
		if met != p.needsAll {
			return met
		}
	}
	return p.needsAll
}
