package api

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

type object = map[string]any

// queryParameter is the type and the description of one.
type queryParameter struct{ kind, description string }

var (
	pathVariable   = regexp.MustCompile(`\{(\w+)}`)
	listParameters = []string{"page", "page_size", "name", "use_regex", "sort", "sort_reverse", "columns"}

	queryParameters = map[string]queryParameter{
		"page":           {"integer", "Answer with this page, counted from 1, in place of an array"},
		"page_size":      {"integer", "100 unless given, and at most 500"},
		"name":           {"string", "Keep the items whose name contains this, in any case"},
		"use_regex":      {"boolean", "Take name as a regular expression"},
		"sort":           {"string", "The field to sort by; dots reach into objects"},
		"sort_reverse":   {"boolean", "Sort from high to low"},
		"columns":        {"string", "Answer with only these fields, separated by commas; dots reach into objects"},
		"lengths_age":    {"integer", "Add samples of lengths for so many seconds, up to 600"},
		"lengths_incr":   {"integer", "The seconds between samples of lengths, from 5"},
		"msg_rates_age":  {"integer", "Add samples of message_stats for so many seconds, up to 600"},
		"msg_rates_incr": {"integer", "The seconds between samples of message_stats, from 5"},
		"contains":       {"string", "Keep the connections whose name, shown_name or user contains this, in any case"},
		"memory":         {"boolean", "Add the node's use of memory"},
		"start-shovels":  {"boolean", "Start the document's shovels, which are otherwise stored stopped"},
		"caught-up":      {"boolean", "Pass only if the node that was called votes, and is in step with the leader"},
		"partial":        {"boolean", "In a cluster with shards, answer even if some do not. The header Cairnmq-Missing-Shards then lists those"},
		"shard":          {"integer", "0 unless given"},
		"download":       {"string", "Have a browser save the answer under this name"},
		"if-empty":       {"boolean", "Refuse if it has messages"},
		"if-unused":      {"boolean", "Refuse if the queue has consumers, or the exchange bindings"},
		"limit":          {"integer", "The most messages to return: 100 unless given, and at most 1000"},
		"after":          {"string", "The next of the page before"},
		"truncate":       {"integer", "Cut payloads to so many bytes"},
		"dead_lettered":  {"boolean", "Only what the broker has dead-lettered"},
		"encoding":       {"string", "auto, or base64 for text too"},
		"exchange":       {"string", "Only what waits at this exchange; amq.default is the default one"},
		"message_id":     {"string", "Only messages with this message_id property"},
		"search":         {"string", "Only the message with this id, or else those with this message_id"},
		"routing_key":    {"string", "Only messages whose key matches this topic pattern"},
		"period":         {"integer", "The seconds in a period: 60 unless given"},
		"periods":        {"integer", "How many periods: 60 unless given, and at most 1000"},
	}
)

// getOpenAPI derives the document from the routes and their Go types, so it cannot fall behind them.
func getOpenAPI(c *call) (object, error) {
	s, paths := &schemas{named: map[string]*jsonschema.Schema{}}, map[string]object{}
	for _, r := range c.routes {
		if paths[r.path] == nil {
			paths[r.path] = object{}
		}
		paths[r.path][strings.ToLower(r.method)] = s.operation(r)
	}
	return object{
		"openapi":  "3.1.0",
		"info":     object{"title": "CairnMQ management API", "version": rabbitMQVersion},
		"paths":    paths,
		"security": []object{{"basic": []string{}}, {"cookie": []string{}}, {"bearer": []string{}}},
		"components": object{"schemas": s.named, "securitySchemes": object{
			"basic":  object{"type": "http", "scheme": "basic"},
			"bearer": object{"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
			"cookie": object{"type": "apiKey", "in": "cookie", "name": cookieName},
		}},
	}, s.err
}

// schemas collects the document's components, and the first error in making one.
type schemas struct {
	named map[string]*jsonschema.Schema
	err   error
}

func (s *schemas) operation(r route) object {
	responses := object{"default": content("A refusal", s.ofReply(reflect.TypeFor[refusal]()))}
	query := r.parameters
	if r.reach() == everyShard && r.method == http.MethodGet {
		query = append(slices.Clone(query), partialParameter)
	}
	switch reply := reflect.Zero(r.reply).Interface().(type) {
	case stored:
		responses["201"], responses["204"] = object{"description": "Created"}, object{"description": "It existed"}
	case doneOrBegun:
		responses["202"], responses["204"] = object{"description": "Begun in the background"}, object{"description": "Done"}
	case addedShards:
		responses["201"] = content("Created", s.ofReply(reflect.TypeFor[[]shardView]()))
	case bodiless:
		responses[strconv.Itoa(reply.status())] = object{"description": http.StatusText(reply.status())}
	case archive:
		responses["200"] = object{"description": "A file for cairnmq restore", "content": object{octetStream: object{}}}
	case events:
		responses["200"] = object{"description": "Each event's data is an item as in get", "content": object{eventStream: object{}}}
	case mayBeTask:
		outcome, _ := reply.parts()
		responses["200"] = content("Done", s.ofReply(reflect.TypeOf(outcome)))
		responses["202"] = content("Begun in the background", s.ofReply(reflect.TypeFor[taskView]()))
	case cancellation:
		responses["200"], responses["204"] = content("OK", s.ofReply(r.reply)), object{"description": "Cancelled by a message_id, with no other filter but the exchange"}
	case health:
		responses["200"], responses["503"] = content("Passed", s.ofReply(r.reply)), content("Failed", s.ofReply(r.reply))
	case anyListing:
		items, paged := s.ofReply(reflect.SliceOf(reply.itemType())), s.infer(reflect.TypeFor[page]())
		paged.Properties["items"] = items.CloneSchemas()
		responses["200"] = content("All items, or a page", &jsonschema.Schema{OneOf: []*jsonschema.Schema{items, paged}})
		query = slices.Concat(query, listParameters)
	default:
		responses["200"] = content("OK", s.ofReply(r.reply))
	}
	operation := object{"summary": r.summary, "parameters": describeParameters(r.path, query), "responses": responses}
	if r.body != nil {
		body := content("Unknown members are ignored", s.ofRequest(r.body))
		if r.reply.Implements(reflect.TypeFor[mayBeTask]()) {
			body["description"] = "Unknown members are refused"
		}
		if r.body == reflect.TypeFor[definitions]() {
			form := object{"type": "object", "properties": object{"file": object{"contentMediaType": "application/json"}}}
			body["content"].(object)["multipart/form-data"] = object{"schema": form}
		}
		operation["requestBody"] = body
	}
	if r.audience == anyone {
		operation["security"] = []object{}
	} else {
		operation["description"] = "Needs the " + r.audience.tag + " tag, or one that includes it."
	}
	return operation
}

func content(description string, schema *jsonschema.Schema) object {
	return object{"description": description, "content": object{"application/json": object{"schema": schema}}}
}

func describeParameters(path string, query []string) []object {
	inPath := convert(pathVariable.FindAllStringSubmatch(path, -1), func(match []string) object {
		return object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}}
	})
	return append(inPath, convert(query, func(name string) object {
		p := queryParameters[name]
		if own, differs := browseDescriptions[name]; differs && strings.HasSuffix(path, "/messages") {
			p = own
		}
		if own, differs := scheduledDescriptions[name]; differs && strings.HasPrefix(path, "/api/scheduled/") {
			p = own
		}
		return object{"name": name, "in": "query", "description": p.description, "schema": object{"type": p.kind}}
	})...)
}

func (s *schemas) infer(t reflect.Type) *jsonschema.Schema {
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[table]():           {Type: "object"},
		reflect.TypeFor[propertiesView]():  {Type: "object", AdditionalProperties: &jsonschema.Schema{}},
		reflect.TypeFor[payloadView]():     {Type: "string"},
		reflect.TypeFor[tags]():            {Type: "array", Items: &jsonschema.Schema{Type: "string"}},
		reflect.TypeFor[texts]():           {Types: []string{"string", "array"}, Items: &jsonschema.Schema{Type: "string"}},
		reflect.TypeFor[json.RawMessage](): {},
	}})
	s.err = cmp.Or(s.err, err)
	return cmp.Or(schema, &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{}})
}

func (s *schemas) ofReply(t reflect.Type) *jsonschema.Schema {
	switch t.Kind() {
	case reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: s.ofReply(t.Elem())}
	case reflect.Struct:
		name := strings.TrimSuffix(t.Name(), "View")
		if s.named[name] == nil {
			s.named[name] = s.infer(t)
		}
		return &jsonschema.Schema{Ref: "#/components/schemas/" + name}
	default:
		return s.infer(t)
	}
}

func (s *schemas) ofRequest(t reflect.Type) *jsonschema.Schema {
	schema := s.infer(t)
	relax(schema)
	schema.Required = requiredKeys(t)
	return schema
}

// relax lets objects have more members or fewer than their types.
func relax(schema *jsonschema.Schema) {
	if schema.Properties != nil {
		schema.Required, schema.AdditionalProperties = nil, nil
	}
	for _, property := range schema.Properties {
		relax(property)
	}
	if schema.Items != nil {
		relax(schema.Items)
	}
}
