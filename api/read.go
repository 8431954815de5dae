package api

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// readRoutes are those of the role query.
func (s *Server) readRoutes(public *gin.RouterGroup) {
	// Answers wait here for slow clients. That must take no room from requests that bring events.
	answers := newBudget(4 * s.Reads.Limits.AnswerBytes)
	for path, route := range query.Routes {
		public.GET(path, s.route(secretKey, replyJSON, func(c *call) error {
			values, err := url.ParseQuery(c.Request.URL.RawQuery)
			if err != nil {
				// A filter that is passed over would widen the answer unseen.
				return refuse(http.StatusBadRequest, "The parameters are not percent-encoded: %v", err)
			}
			answer, err := s.Reads.Answer(c.Request.Context(), route, query.Question{ProjectID: c.project.ID, ID: c.id(), Values: values})
			if refused, ok := errors.AsType[*query.Refusal](err); ok {
				return readRefusal(refused)
			}
			if c.budget = answers; err == nil {
				err = c.hold(min(len(answer), s.Reads.Limits.AnswerBytes))
			}
			if err == nil {
				c.Header("Cache-Control", "no-store")
				c.Data(http.StatusOK, "application/json; charset=utf-8", answer)
			}
			return err
		}))
	}
}

func readRefusal(r *query.Refusal) *refusal {
	if r.Parameter != "" {
		return badRequest(&batch.Invalid{Issues: []batch.Issue{{Code: "custom", Path: []string{r.Parameter}, Message: r.Message}}})
	}
	return &refusal{status: r.Status, message: r.Message, name: r.Name}
}

// id returns the one in the path. Routes match the escaped path, so that an id may hold a slash.
func (c *call) id() string {
	id, _ := url.PathUnescape(c.Param("id")) // The server has refused a path with a bad escape.
	return id
}
