package api

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// The components under which RabbitMQ keeps operator policies and vhost limits.
const (
	operatorPolicyComponent = "operator_policy"
	vhostLimitsComponent    = "vhost-limits"
)

type parameterValue struct {
	Value json.RawMessage `json:"value" required:"true"`
}

func valueOf(value any) parameterValue {
	text, _ := json.Marshal(value) // strings, limits and policies all have a JSON form
	return parameterValue{text}
}

type globalParameter struct {
	Name string `json:"name"`
	parameterValue
}

func (p globalParameter) label() label { return label{name: p.Name} }

func (p globalParameter) record() broker.Parameter {
	var compact bytes.Buffer
	if json.Compact(&compact, p.Value) != nil {
		compact.WriteString("null") // it has no value
	}
	return broker.Parameter{Name: p.Name, Value: compact.String()}
}

func defineGlobalParameter(p broker.Parameter) globalParameter {
	return globalParameter{p.Name, parameterValue{json.RawMessage(p.Value)}}
}

func globalParameters(c *call) []globalParameter {
	return keep(convert(c.broker.Accounts().Parameters, defineGlobalParameter), func(p globalParameter) bool { return c.pathAllows("name", p.Name) })
}

func (c *call) storeParameter(p globalParameter) (stored, error) {
	return c.store(broker.Definitions{Parameters: []broker.Parameter{p.record()}})
}

func putGlobalParameter(c *call, given parameterValue) (stored, error) {
	return c.storeParameter(globalParameter{c.path("name"), given})
}

func (c *call) clusterName() string {
	return c.broker.ClusterName(cmp.Or(c.options.ClusterName, c.options.Node))
}

func getClusterName(c *call) (named, error) { return named{c.clusterName()}, nil }

func putClusterName(c *call, given named) (done, error) {
	_, err := c.storeParameter(globalParameter{broker.ClusterNameParameter, valueOf(given.Name)})
	return done{}, err
}

type parameter struct {
	VHost     string `json:"vhost,omitempty"`
	Component string `json:"component"`
	globalParameter
}

func (p parameter) label() label { return label{p.VHost, p.Name} }

func defineParameters(d broker.Definitions) []parameter {
	all := convert(definePolicies(d.Policies, broker.KindOperatorPolicy), func(p policy) parameter {
		return parameter{p.VHost, operatorPolicyComponent, globalParameter{p.Name, valueOf(p.policySettings)}}
	})
	for _, l := range defineVHostLimits(d.Limits) {
		all = append(all, parameter{l.VHost, vhostLimitsComponent, globalParameter{"limits", valueOf(l.Value)}})
	}
	return all
}

func parameters(c *call) []parameter {
	sees := c.sees(policymaker)
	return keep(defineParameters(c.broker.Accounts()), func(p parameter) bool { return sees(p.VHost) && c.pathAllows("component", p.Component) })
}
