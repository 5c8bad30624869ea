package api

import (
	"net/http"
	"reflect"
	"strings"
)

// route is all that the router and the OpenAPI document know of an operation.
type route struct {
	method, path, summary string
	audience              audience
	serve                 func(*call) (any, error)
	// body is nil if the route reads none.
	body, reply reflect.Type
	parameters  []string
}

// on makes a route of a method and a path, which is under /api unless it starts with a slash.
func on[Reply any](pattern string, who audience, summary string, serve func(*call) (Reply, error), parameters ...string) route {
	method, path, _ := strings.Cut(pattern, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/" + path
	}
	return route{method, path, summary, who, func(c *call) (any, error) { return serve(c) }, nil, reflect.TypeFor[Reply](), parameters}
}

func onBody[Body, Reply any](pattern string, who audience, summary string, serve func(*call, Body) (Reply, error)) route {
	r := on(pattern, who, summary, func(c *call) (none Reply, err error) {
		var body Body
		if err := c.readBody(&body); err != nil {
			return none, err
		}
		return serve(c, body)
	})
	r.body = reflect.TypeFor[Body]()
	return r
}

func (r route) methods() []string {
	if r.method == http.MethodGet {
		return []string{http.MethodGet, http.MethodHead}
	}
	return []string{r.method}
}
