package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/rules/batch"
)

// refusal is an answer that says no. Its message goes to the client and never to the log.
type refusal struct {
	status  int
	message string
	// issues, if any, say which fields are wrong.
	issues []batch.Issue
	// name, if set, is what Langfuse's clients know the error by, where the status does not say.
	name string
	// retryAfter, if set, is how long the client should wait.
	retryAfter time.Duration
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status: status, message: fmt.Sprintf(format, args...)}
}

func (r *refusal) retryIn(wait time.Duration) *refusal {
	r.retryAfter = wait
	return r
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*refusal](err)
	return is
}

// invalidData is the message with which Langfuse refuses wrong fields.
const invalidData = "Invalid request data"

// invalidField refuses a request for one wrong field or parameter.
func invalidField(name, problem string) *refusal {
	return badRequest(&batch.Invalid{Issues: []batch.Issue{{Code: "custom", Path: []string{name}, Message: problem}}})
}

// badRequest passes on the error of a rule that the client's input broke.
func badRequest(err error) *refusal {
	refused := refuse(http.StatusBadRequest, "%v", err)
	if invalid, ok := errors.AsType[*batch.Invalid](err); ok {
		refused.message = invalidData
		refused.issues = invalid.Issues
	}
	return refused
}

// errorNames are the names by which Langfuse's clients know a status.
var errorNames = map[int]string{
	http.StatusBadRequest:            "InvalidRequestError",
	http.StatusUnauthorized:          "UnauthorizedError",
	http.StatusForbidden:             "ForbiddenError",
	http.StatusNotFound:              "LangfuseNotFoundError",
	http.StatusMethodNotAllowed:      "MethodNotAllowedError",
	http.StatusRequestEntityTooLarge: "PayloadTooLargeError",
}

func replyJSON(c *gin.Context, r *refusal) {
	body := gin.H{"message": r.message, "error": cmp.Or(r.name, errorNames[r.status], http.StatusText(r.status))}
	if r.issues != nil {
		body["error"] = r.issues
	}
	c.JSON(r.status, body)
}
