package api

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/tracefold/tracefold/api/query"
)

// reads serves the read API, whose answers package query makes.
type reads struct {
	service *query.Service
	// answers is the budget of answers that wait for slow clients. They must take no room from requests with events.
	answers *budget
}

func newReads(service *query.Service) reads {
	return reads{service: service, answers: newBudget(4 * service.Limits.AnswerBytes)}
}

func (r reads) answer(route query.Route) handler {
	return func(c *call) error {
		values, err := url.ParseQuery(c.Request.URL.RawQuery)
		if err != nil {
			// To skip a broken filter would widen the answer without a sign.
			return refuse(http.StatusBadRequest, "The parameters are not percent-encoded: %v", err)
		}
		question := query.Question{ProjectID: c.project.ID, ID: c.pathID(), Values: values}
		answer, err := r.service.Answer(c.ctx, route, question)
		if err != nil {
			return readRefusal(err)
		}
		c.budget = r.answers
		if err := c.hold(min(len(answer), r.service.Limits.AnswerBytes)); err != nil {
			return err
		}
		c.Header("Cache-Control", "no-store")
		c.Data(http.StatusOK, "application/json; charset=utf-8", answer)
		return nil
	}
}

// readRefusal turns an error that is the client's into a refusal, and returns any other as it is.
func readRefusal(err error) error {
	refused, ok := errors.AsType[*query.Refusal](err)
	switch {
	case !ok:
		return err
	case refused.Parameter != "":
		return invalidField(refused.Parameter, refused.Message)
	default:
		return &refusal{status: refused.Status, message: refused.Message, name: refused.Name}
	}
}
