package api

import (
	"cmp"
	"fmt"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

type question struct {
	RoutingKey string `json:"routing_key"`
	Headers    table  `json:"headers"`
}

type explanation struct {
	Queues []string   `json:"queues"`
	Steps  []stepView `json:"steps"`
}

type stepView struct {
	Kind            string `json:"kind" jsonschema:"binding, no_match, alternate or missing_alternate"`
	Exchange        string `json:"exchange"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       table  `json:"arguments"`
	Text            string `json:"text"`
}

func explain(c *call, asked question) (explanation, error) {
	m, err := c.newMessage(asked.RoutingKey, message.Properties{}.WithHeaders(asked.Headers.Table), "")
	session, sessionErr := c.session()
	if err := cmp.Or(sessionErr, err); err != nil {
		return explanation{}, err
	}
	queues, steps, err := session.Topology.Explain(m)
	return explanation{orEmpty(queues), convert(steps, viewStep)}, err
}

func viewStep(s exchange.Step) stepView {
	view := stepView{string(s.Kind), s.Exchange, s.Destination, destinationType(s.ToExchange), s.Key, table{s.Arguments}, tell(s)}
	if s.Kind == exchange.Unmatched {
		view.DestinationType = ""
	}
	return view
}

func tell(s exchange.Step) string {
	switch {
	case s.Exchange == "" && s.Kind == exchange.Followed:
		return fmt.Sprintf("The default exchange sends it to the queue named '%s'.", s.Destination)
	case s.Exchange == "":
		return "The default exchange finds no queue whose name is the routing key."
	case s.Kind == exchange.Followed:
		return fmt.Sprintf("Exchange '%s' sends it to %s '%s' by %s.", s.Exchange, destinationType(s.ToExchange), s.Destination, tellBinding(s))
	case s.Kind == exchange.Alternate:
		return fmt.Sprintf("Exchange '%s' hands it to its alternate exchange '%s'.", s.Exchange, s.Destination)
	case s.Kind == exchange.MissingAlternate:
		return fmt.Sprintf("Exchange '%s' names the alternate exchange '%s', which does not exist.", s.Exchange, s.Destination)
	case s.Bindings == 0:
		return fmt.Sprintf("Exchange '%s' has no bindings.", s.Exchange)
	default:
		return fmt.Sprintf("No binding of exchange '%s' matches; it has %d.", s.Exchange, s.Bindings)
	}
}

func tellBinding(s exchange.Step) string {
	if s.Arguments.Empty() {
		return fmt.Sprintf("the binding with key '%s'", s.Key)
	}
	arguments, _ := table{s.Arguments}.MarshalJSON() // every table has a JSON form
	return fmt.Sprintf("the binding with key '%s' and arguments %s", s.Key, arguments)
}
