// Package environment turns what a client calls its environment into the name that is stored.
package environment

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Default is the environment of whatever names none, or none that is valid.
const Default = "default"

const (
	maxLength = 40
	// reserved starts the names of Langfuse's own environments, which a client may not write to.
	reserved = "langfuse"
)

// Normalize returns the environment that v names, or Default.
func Normalize(v jsonv.Value, adj *row.Adjustments) string {
	if name, ok := Given(v, adj); ok {
		return name
	}
	return Default
}

// Given returns v in lower case, without the reserved prefix and cut to 40 characters, if that is a valid name.
// Sending nothing, null or "" is no adjustment.
func Given(v jsonv.Value, adj *row.Adjustments) (name string, ok bool) {
	if !v.IsSet() || (v.Kind() == jsonv.String && v.Str() == "") {
		return "", false
	}
	name = strings.ToLower(v.Str())
	for strings.HasPrefix(name, reserved) {
		name = name[len(reserved):]
		if name != "" && isSeparator(rune(name[0])) {
			name = name[1:]
		}
	}
	name = name[:min(len(name), maxLength)]
	if name == "" || strings.ContainsFunc(name, isForbidden) {
		adj.Add(row.EnvironmentDefaulted)
		return "", false
	}
	return name, true
}

func isSeparator(r rune) bool { return r == '-' || r == '_' }

func isForbidden(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !isSeparator(r)
}
