package api

import (
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
)

const maxRightsNames = 1000

type rightsRequest struct {
	Names []string `json:"names" jsonschema:"of queues or exchanges, which need not exist"`
}

type rightsOfName struct {
	Name   string   `json:"name"`
	Rights []string `json:"rights" jsonschema:"configure, write and read, as far as the user has them"`
}

type rightsReply struct {
	Any   []string       `json:"any" jsonschema:"the rights whose patterns are not empty"`
	Items []rightsOfName `json:"items"`
}

func getRights(c *call, request rightsRequest) (rightsReply, error) {
	if len(request.Names) > maxRightsNames {
		return rightsReply{}, invalid("there are %d names, and at most %d may be asked about at once", len(request.Names), maxRightsNames)
	}
	principal := c.broker.PrincipalOf(c.user, c.vhost)
	reply := rightsReply{Any: rightsWhere(principal.MayHave), Items: []rightsOfName{}}
	for _, name := range request.Names {
		// A slow pattern must not outlive its client.
		if err := c.request.Context().Err(); err != nil {
			return rightsReply{}, err
		}
		allowed := func(r access.Right) bool { return len(name) <= fault.MaxNameLength && principal.Allows(r, name) }
		reply.Items = append(reply.Items, rightsOfName{name, rightsWhere(allowed)})
	}
	return reply, nil
}

// rightsWhere names the rights that pass a test.
func rightsWhere(has func(access.Right) bool) []string {
	names := []string{}
	for _, right := range []access.Right{access.Configure, access.Write, access.Read} {
		if has(right) {
			names = append(names, right.String())
		}
	}
	return names
}
