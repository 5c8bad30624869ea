package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/shovel"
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

func (p parameterValue) compact() string {
	var compact bytes.Buffer
	if json.Compact(&compact, p.Value) != nil {
		return "null" // it has no value
	}
	return compact.String()
}

func (p globalParameter) record() broker.Parameter {
	return broker.Parameter{Name: p.Name, Value: p.compact()}
}

func defineGlobalParameter(p broker.Parameter) globalParameter {
	return globalParameter{p.Name, parameterValue{json.RawMessage(p.Value)}}
}

// clusterTagsParameter always exists, as in RabbitMQ. Until it is set, it is empty and not stored.
const clusterTagsParameter = "cluster_tags"

func globalParameters(c *call) []globalParameter {
	all := convert(c.broker.Accounts().Parameters, defineGlobalParameter)
	if !slices.ContainsFunc(all, func(p globalParameter) bool { return p.Name == clusterTagsParameter }) {
		all = append(all, globalParameter{clusterTagsParameter, valueOf([]string{})})
	}
	return keep(all, func(p globalParameter) bool { return c.pathAllows("name", p.Name) })
}

func deleteGlobalParameter(c *call) (done, error) {
	_, err := remove(broker.KindParameter)(c)
	if errors.Is(err, fault.NotFound) && c.path("name") == clusterTagsParameter {
		err = nil
	}
	return done{}, err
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
	for _, s := range d.Shovels {
		all = append(all, parameter{s.VHost, shovelComponent, globalParameter{s.Name, parameterValue{json.RawMessage(s.Value)}}})
	}
	for _, u := range d.Upstreams {
		all = append(all, parameter{u.VHost, upstreamComponent, globalParameter{u.Name, parameterValue{json.RawMessage(u.Value)}}})
	}
	return all
}

func parameters(c *call) []parameter {
	sees := c.sees(policymaker)
	all := keep(defineParameters(c.broker.Accounts()), func(p parameter) bool {
		return sees(p.VHost) && c.pathAllows("component", p.Component) && c.pathAllows("name", p.Name)
	})
	for i, p := range all {
		if hasURIs := p.Component == shovelComponent || p.Component == upstreamComponent; hasURIs && !c.user.Is(access.Administrator) {
			all[i].Value = json.RawMessage(shovel.WithoutSecrets(string(p.Value)))
		}
	}
	return all
}

func putParameter(c *call, given parameterValue) (stored, error) {
	switch component := c.path("component"); component {
	case operatorPolicyComponent:
		var settings policySettings
		if err := decodeObject(given.Value, &settings); err != nil {
			return false, describeMismatch(err)
		}
		return putPolicy(broker.KindOperatorPolicy)(c, settings)
	case vhostLimitsComponent:
		var wanted limits
		if err := decode(given.Value, &wanted); err != nil {
			return false, err
		}
		return c.replaceVHostLimits(wanted)
	case upstreamComponent:
		return putUpstream(c, given)
	default:
		return false, invalid("component %.40q not found: there are %s, %s and %s", component, shovelComponent, operatorPolicyComponent, vhostLimitsComponent)
	}
}

func deleteParameter(c *call) (done, error) {
	p, err := only(parameters(c))
	if err != nil {
		return done{}, err
	}
	switch p.Component {
	case operatorPolicyComponent:
		return remove(broker.KindOperatorPolicy)(c)
	case upstreamComponent:
		return remove(broker.KindUpstream)(c)
	}
	_, err = c.replaceVHostLimits(nil)
	return done{}, err
}
