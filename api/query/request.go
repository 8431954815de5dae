package query

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// request is a question that is being answered. A wrong parameter is noted in invalid, and fails the next statement.
// So a route can read all its parameters without checking each for an error.
type request struct {
	*Service
	Question
	// parameters holds the client's texts, which never become part of a statement.
	parameters clickhouse.Parameters
	// inProject is the condition that keeps a statement to the project.
	inProject string
	// maxRows bounds the result of each statement.
	maxRows int
	invalid error
}

func newRequest(s *Service, q Question) *request {
	r := &request{Service: s, Question: q, parameters: clickhouse.Parameters{}, maxRows: maxRows}
	r.inProject = "project_id = " + r.parameters.Text(q.ProjectID)
	return r
}

// reject notes that a parameter is wrong, or the request as a whole if parameter is "". The first such note counts.
func (r *request) reject(parameter, format string, args ...any) {
	if r.invalid == nil {
		message := strings.TrimSpace(parameter + " " + fmt.Sprintf(format, args...))
		r.invalid = &Refusal{Status: http.StatusBadRequest, Parameter: parameter, Message: message}
	}
}

func (r *request) number(name string, fallback, least, most int) int {
	text := strings.TrimSpace(r.Values.Get(name))
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		r.reject(name, "must be a whole number from %d to %d", least, most)
		return fallback
	}
	return n
}

// list reads a parameter that is repeated, or else is split at its commas.
func (r *request) list(name string) []string {
	items := slices.Clone(r.Values[name])
	if len(items) == 1 {
		items = strings.Split(items[0], ",")
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
	}
	if len(items) > filter.MaxOptions {
		r.reject(name, "must have at most %d values", filter.MaxOptions)
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

// choices reads a list whose items must be among known, in any letter case.
func (r *request) choices(name string, known ...string) []string {
	items := r.list(name)
	for i, item := range items {
		choice, found := filter.Choose(item, known)
		if !found {
			r.reject(name, "must be one of %s", strings.Join(known, ", "))
		}
		items[i] = choice
	}
	return items
}

// groups reads the parameter fields, and ignores names that are not known.
func (r *request) groups(known []string, fallback ...string) map[string]bool {
	names := r.list("fields")
	if len(names) == 0 {
		names = fallback
	}
	chosen := map[string]bool{}
	for _, name := range names {
		group, _ := filter.Choose(name, known)
		chosen[group] = true
	}
	return chosen
}

// lostPlus is the offset of a time whose + was not escaped in the URL.
var lostPlus = regexp.MustCompile(`(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$`)

func (r *request) time(name, text string) row.Time {
	moment, err := isotime.Moment(lostPlus.ReplaceAllString(text, "$1+$2"), time.Now())
	if err != nil {
		r.reject(name, "must be a time with its zone, such as 2026-01-31T09:00:00Z: %v", err)
	}
	return row.TimeOf(moment)
}

// The next methods turn plain parameters into conditions.

// equal tests the columns that have the parameters' names.
func (r *request) equal(names ...string) (f filter.Filter) {
	for _, name := range names {
		if text := r.Values.Get(name); text != "" {
			f = append(f, filter.Condition{Type: filter.String, Column: name, Operator: filter.Equal, Text: text})
		}
	}
	return f
}

func (r *request) anyOf(names ...string) (f filter.Filter) {
	for _, name := range names {
		f = append(f, among(name, r.list(name))...)
	}
	return f
}

func among(column string, options []string) filter.Filter {
	if len(options) == 0 {
		return nil
	}
	return filter.Filter{{Type: filter.StringOptions, Column: column, Operator: filter.AnyOf, Options: options}}
}

func allOf(column string, options []string) filter.Filter {
	if len(options) == 0 {
		return nil
	}
	return filter.Filter{{Type: filter.ArrayOptions, Column: column, Operator: filter.AllOf, Options: options}}
}

func (r *request) flag(name string) filter.Filter {
	words := r.choices(name, "true", "false")
	if len(words) == 0 {
		return nil
	}
	return filter.Filter{{Type: filter.Boolean, Column: name, Operator: filter.Equal, Bool: words[0] == "true"}}
}

// between tests a column against two parameters that are times. The range includes its start and not its end.
func (r *request) between(column, fromName, toName string) filter.Filter {
	bound := func(name string, operator filter.Operator) filter.Filter {
		text := r.Values.Get(name)
		if text == "" {
			return nil
		}
		return filter.Filter{{Type: filter.Datetime, Column: column, Operator: operator, Time: r.time(name, text)}}
	}
	return slices.Concat(bound(fromName, filter.AtLeast), bound(toName, filter.Less))
}

// filter returns the conditions of the parameter "filter", followed by the plain conditions. The parameter overrides
// any plain condition on a column that it tests.
func (r *request) filter(columns map[string]column, plain ...filter.Filter) filter.Filter {
	given, err := filter.Parse(r.Values.Get("filter"))
	if err == nil {
		given, err = filter.Bind(given, columns)
	}
	if err == nil {
		err = filter.CheckIndexed(given, columns)
	}
	if err != nil {
		r.reject("", "%v", err)
		return nil
	}
	isOverridden := func(c filter.Condition) bool {
		return slices.ContainsFunc(given, func(other filter.Condition) bool { return other.Column == c.Column })
	}
	return append(given, slices.DeleteFunc(slices.Concat(plain...), isOverridden)...)
}
