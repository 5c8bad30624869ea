package api

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/gorilla/mux"
)

type openAPI struct {
	Paths map[string]map[string]struct {
		Summary    string
		Parameters []struct{ Name, In, Description string }
		Responses  map[string]struct {
			Content map[string]struct{ Schema *jsonschema.Schema }
		}
	}
	Components struct{ Schemas map[string]*jsonschema.Schema }
}

var (
	served     *openAPI
	validators = map[*jsonschema.Schema]*jsonschema.Resolved{}
)

func (r *rig) document() *openAPI {
	if served == nil {
		got := httptest.NewRecorder()
		r.ServeHTTP(got, request("GET openapi.json", ""))
		// A validator of JSON Schema alone looks for components under another name.
		must(r.t, json.Unmarshal([]byte(strings.ReplaceAll(got.Body.String(), "#/components/schemas/", "#/$defs/")), &served))
	}
	return served
}

func (r *rig) checkDocumented(request *http.Request, got reply) {
	r.t.Helper()
	var match mux.RouteMatch
	r.router.Match(withCanonicalPath(request), &match)
	if match.Route == nil || request.URL.Query().Has("columns") || request.URL.Path == "/metrics" || request.Method == http.MethodHead {
		return
	}
	path, _ := match.Route.GetPathTemplate()
	responses := r.document().Paths[path][strings.ToLower(request.Method)].Responses
	response, documented := responses[strconv.Itoa(got.Code)]
	if !documented && got.Code >= 400 {
		response, documented = responses["default"]
	}
	schema := response.Content[got.Header().Get("Content-Type")].Schema
	if !documented || (schema == nil) != (got.Body.Len() == 0) {
		r.t.Fatalf("%s: the document has no such reply: %d %s", got.asked, got.Code, got.Body)
	}
	if schema == nil {
		return
	}
	var err error
	if validators[schema] == nil {
		schema.Defs = r.document().Components.Schemas
		validators[schema], err = schema.Resolve(nil)
		must(r.t, err)
	}
	var body any
	must(r.t, json.Unmarshal(got.Body.Bytes(), &body))
	if err := validators[schema].Validate(body); err != nil {
		r.t.Errorf("%s: the reply does not fit the document: %v", got.asked, err)
	}
}

// operations returns each method and path that the router has.
func (r *rig) operations() (all []string) {
	must(r.t, r.router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		path, _ := route.GetPathTemplate()
		methods, err := route.GetMethods()
		all = append(all, methods[0]+" "+path)
		return err
	}))
	return all
}

func TestTheDocumentHasTheRoutersOperations(t *testing.T) {
	r := newRig(t)
	documented := map[string]bool{"GET /metrics": true} // which is no JSON
	for path, operations := range r.document().Paths {
		for method, operation := range operations {
			documented[strings.ToUpper(method)+" "+path] = true
			for _, p := range operation.Parameters {
				if p.In == "query" && p.Description == "" {
					t.Errorf("%s %s does not describe %s", method, path, p.Name)
				}
			}
		}
	}
	equal(t, slices.Sorted(maps.Keys(documented)), slices.Sorted(slices.Values(r.operations())))
}

func TestTheDocumentsSchemasAreStrict(t *testing.T) {
	queue := newRig(t).document().Components.Schemas["queue"]
	equal(t, queue.Properties["messages_ready"].Type, "integer")
	equal(t, slices.Contains(queue.Required, "messages_ready"), true)
	equal(t, queue.AdditionalProperties != nil, true)
}
