package batch

import (
	"errors"
	"strings"
)

// ErrScope refuses a valid event that a public key alone may not send.
var ErrScope = errors.New("a public key alone may only send scores, and none with the source EVAL")

// The codes of an Issue.
const (
	codeType   = "invalid_type"
	codeValue  = "invalid_value"
	codeFormat = "invalid_format"
	codeSmall  = "too_small"
	codeBig    = "too_big"
	codeCustom = "custom"
)

// Issue is one thing that is wrong with an event, in the JSON form of a reply.
type Issue struct {
	Code string `json:"code"`
	// Path leads from the envelope to the field. Its last step may be a key that the client chose.
	Path []string `json:"path"`
	// Message names the field and holds none of the client's text.
	Message string `json:"message"`
}

// Invalid refuses an event. It has at most one Issue for each field.
type Invalid struct {
	Issues []Issue
}

// Error joins the messages.
func (e *Invalid) Error() string {
	messages := make([]string, len(e.Issues))
	for i, issue := range e.Issues {
		messages[i] = issue.Message
	}
	return strings.Join(messages, "; ")
}

// fault is an Issue that does not yet know its field.
type fault struct {
	code string
	// complaint completes a sentence that starts with the field's name.
	complaint string
}

// at returns the Issue of the field at path.
func (f *fault) at(path ...string) Issue {
	field := strings.Join(path, ".")
	if field == "" {
		field = "the event"
	}
	// The path is copied, because the caller reuses it. It is never nil, so that a reply shows it as [].
	return Issue{Code: f.code, Path: append([]string{}, path...), Message: field + " " + f.complaint}
}

func (f *fault) refusal(path ...string) error { return &Invalid{[]Issue{f.at(path...)}} }

func refuse(code, complaint string, path ...string) error {
	return (&fault{code: code, complaint: complaint}).refusal(path...)
}
