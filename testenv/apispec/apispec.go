// Package apispec holds a server's routes and traffic against its OpenAPI file.
//
// It is stricter than the file. The file lets an object gain fields, so that clients last. Here a field that the file
// does not name is an error.
package apispec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// Spec is a valid OpenAPI file. It is safe for concurrent use.
type Spec struct {
	// mux finds a request's pattern, which is the key of its route.
	mux    *http.ServeMux
	routes map[string]*routers.Route
}

// Load panics if the file is not valid OpenAPI.
func Load(file []byte) *Spec {
	doc, err := openapi3.NewLoader().LoadFromData(file)
	if err == nil {
		err = doc.Validate(context.Background())
	}
	if err != nil {
		panic(fmt.Sprintf("the OpenAPI file is not valid: %v", err))
	}
	s := &Spec{mux: http.NewServeMux(), routes: map[string]*routers.Route{}}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			pattern := method + " " + path
			if strings.HasSuffix(path, "/") {
				pattern += "{$}"
			}
			s.mux.Handle(pattern, http.NotFoundHandler())
			s.routes[pattern] = &routers.Route{
				Spec: doc, Path: path, PathItem: item, Method: method, Operation: operation,
			}
			closeOperation(operation)
		}
	}
	return s
}

func closeOperation(operation *openapi3.Operation) {
	var contents []openapi3.Content
	if operation.RequestBody != nil {
		contents = append(contents, operation.RequestBody.Value.Content)
	}
	for _, response := range operation.Responses.Map() {
		contents = append(contents, response.Value.Content)
	}
	for _, content := range contents {
		for _, media := range content {
			closeSchema(media.Schema)
		}
	}
}

// closeSchema forbids unnamed fields at every depth. It merges the parts of an allOf, because each would forbid the
// fields of the others.
func closeSchema(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	schema := ref.Value
	within := slices.Concat(schema.AllOf, schema.AnyOf, slices.Collect(maps.Values(schema.Properties)))
	for _, inner := range append(within, schema.Items, schema.AdditionalProperties.Schema) {
		closeSchema(inner)
	}
	for _, part := range schema.AllOf {
		schema.Type = part.Value.Type
		schema.Required = append(schema.Required, part.Value.Required...)
		for name, property := range part.Value.Properties {
			schema.WithPropertyRef(name, property)
		}
	}
	schema.AllOf = nil
	if len(schema.Properties) > 0 {
		schema.WithoutAdditionalProperties()
	}
}

// Operations returns the ids of all operations.
func (s *Spec) Operations() (ids []string) {
	for _, route := range s.routes {
		ids = append(ids, route.Operation.OperationID)
	}
	slices.Sort(ids)
	return ids
}

// wildcard is a part of a path as gin or net/http spells it.
var wildcard = regexp.MustCompile(`:\w+|\{[\w.]+\}`)

// CheckRoutes fails unless the file has just these routes, such as "GET /traces/:id" or "GET /traces/{id}".
// A slash at the end makes no difference.
func (s *Spec) CheckRoutes(registered []string) error {
	shapes := func(routes []string) map[string]bool {
		set := map[string]bool{}
		for _, route := range routes {
			set[wildcard.ReplaceAllString(strings.TrimSuffix(route, "/{$}"), "{}")] = true
		}
		return set
	}
	served, described := shapes(registered), shapes(slices.Collect(maps.Keys(s.routes)))
	var problems []error
	for route := range served {
		if !described[route] {
			problems = append(problems, fmt.Errorf("%s is served, and is not in the OpenAPI file", route))
		}
	}
	for route := range described {
		if !served[route] {
			problems = append(problems, fmt.Errorf("%s is in the OpenAPI file, and is not served", route))
		}
	}
	return errors.Join(problems...)
}

// find returns nil if the request is for none of the file's operations.
func (s *Spec) find(r *http.Request) *openapi3filter.RequestValidationInput {
	_, pattern := s.mux.Handler(r)
	route := s.routes[pattern]
	if route == nil {
		return nil
	}
	steps, values := strings.Split(route.Path, "/"), strings.Split(r.URL.EscapedPath(), "/")
	if len(steps) != len(values) {
		// The mux has answered for a path that it would redirect to.
		return nil
	}
	pathParams := map[string]string{}
	for i, step := range steps {
		pathParams[strings.Trim(step, "{}")] = values[i]
	}
	return &openapi3filter.RequestValidationInput{Request: r, PathParams: pathParams, Route: route}
}

// isJSON reports whether content describes a body of this type by a JSON schema.
func isJSON(content openapi3.Content, contentType string) bool {
	return content["application/json"] != nil && strings.HasPrefix(contentType, "application/json")
}

// CheckRequest returns the id of a request's operation, and fails unless the file allows the request.
func (s *Spec) CheckRequest(r *http.Request) (operation string, needsKey bool, err error) {
	input := s.find(r)
	if input == nil {
		return "", false, fmt.Errorf("%s %s is not in the OpenAPI file", r.Method, r.URL.Path)
	}
	described := input.Route.Operation
	needsKey = described.Security == nil || len(*described.Security) > 0
	for name := range r.URL.Query() {
		// The query of a signed URL is opaque.
		if needsKey && described.Parameters.GetByInAndName("query", name) == nil {
			err = fmt.Errorf("the parameter %s is not in the OpenAPI file", name)
		}
	}
	body := described.RequestBody
	input.Options = &openapi3filter.Options{
		AuthenticationFunc:  openapi3filter.NoopAuthenticationFunc,
		SkipSettingDefaults: true,
		ExcludeRequestBody:  body != nil && !isJSON(body.Value.Content, r.Header.Get("Content-Type")),
	}
	return described.OperationID, needsKey, errors.Join(err, openapi3filter.ValidateRequest(r.Context(), input))
}

// CheckAnswer fails unless the file allows an answer to a request. It ignores a request for a route that is not there.
func (s *Spec) CheckAnswer(r *http.Request, status int, header http.Header, body []byte) error {
	input := s.find(r)
	if input == nil {
		return nil
	}
	if err := checkAnswer(input, status, header, body); err != nil {
		return fmt.Errorf("the answer %d to %s %s departs from the OpenAPI file: %.1000s",
			status, r.Method, input.Route.Path, err.Error())
	}
	return nil
}

func checkAnswer(input *openapi3filter.RequestValidationInput, status int, header http.Header, body []byte) error {
	responses := input.Route.Operation.Responses
	described := responses.Status(status)
	if described == nil && status >= http.StatusBadRequest {
		described = responses.Default()
	}
	if described == nil {
		return errors.New("it has no such status")
	}
	content, contentType := described.Value.Content, header.Get("Content-Type")
	if len(body) > 0 && content.Get(contentType) == nil {
		return fmt.Errorf("it has no body of the type %q", contentType)
	}
	return openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)),
		Options: &openapi3filter.Options{ExcludeResponseBody: len(body) > 0 && !isJSON(content, contentType)},
	})
}
