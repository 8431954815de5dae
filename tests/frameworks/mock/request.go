package mock

import (
	"fmt"
	"net/http"
	"slices"
)

// request has the fields that several of the APIs share. The rest is found in body.
type request struct {
	Model       string `json:"model"`
	Stream      bool   `json:"stream"`
	ServiceTier string `json:"service_tier"`
	Tools       []any  `json:"tools"`

	body any
	http *http.Request
	// number counts the provider's requests from 1.
	number int
}

// newCall starts the truth of a request. The counts of plain tokens differ from call to call, so that no call can
// pass for another.
func (r *request) newCall(provider, idPrefix string) Call {
	return Call{
		Provider:       provider,
		ResponseID:     r.id(idPrefix),
		Model:          r.Model,
		RequestedModel: r.Model,
		Streamed:       r.Stream,
		Tokens:         Tokens{Input: 200 + 10*r.number, Output: 40 + r.number},
	}
}

func (r *request) id(prefix string) string { return fmt.Sprintf("%s%04d", prefix, r.number) }

// has reports whether an object anywhere in the body has the key. If values are given, the key must have one of them.
func (r *request) has(key string, values ...string) bool { return contains(r.body, key, values) }

func contains(node any, key string, values []string) bool {
	switch node := node.(type) {
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return contains(item, key, values) })
	case object:
		for name, value := range node {
			text, _ := value.(string)
			matches := name == key && (len(values) == 0 || slices.Contains(values, text))
			if matches || contains(value, key, values) {
				return true
			}
		}
	}
	return false
}
