package query

import (
	"context"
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

// request is a question that is being answered. A parameter that is wrong is noted, and fails the next statement.
type request struct {
	*Service
	Question
	bound clickhouse.Parameters
	// ours is the condition that keeps a statement to the project.
	ours  string
	wrong error
}

func newRequest(s *Service, q Question) *request {
	bound := clickhouse.Parameters{}
	return &request{Service: s, Question: q, bound: bound, ours: "project_id = " + bound.Text(q.ProjectID)}
}

// reject notes that the request as a whole makes no sense, or that one parameter does not.
func (r *request) reject(parameter, format string, args ...any) {
	if r.wrong == nil {
		r.wrong = &Refusal{Status: http.StatusBadRequest, Parameter: parameter, Message: strings.TrimSpace(parameter + " " + fmt.Sprintf(format, args...))}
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
		var found bool
		if items[i], found = filter.Choose(item, known); !found {
			r.reject(name, "must be one of %s", strings.Join(known, ", "))
		}
	}
	return items
}

// groups reads the parameter fields, and passes over names that are not known.
func (r *request) groups(known []string, fallback ...string) map[string]bool {
	names, chosen := r.list("fields"), map[string]bool{}
	if len(names) == 0 {
		names = fallback
	}
	for _, name := range names {
		group, _ := filter.Choose(name, known)
		chosen[group] = true
	}
	return chosen
}

// lostPlus is the offset of a time whose + was not escaped in the URL.
var lostPlus = regexp.MustCompile(`(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$`)

func (r *request) moment(name, text string) row.Time {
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
	for _, word := range r.choices(name, "true", "false") {
		return filter.Filter{{Type: filter.Boolean, Column: name, Operator: filter.Equal, Bool: word == "true"}}
	}
	return nil
}

// between includes its start and not its end.
func (r *request) between(column, from, to string) (f filter.Filter) {
	for i, name := range []string{from, to} {
		if text := r.Values.Get(name); text != "" {
			operator := []filter.Operator{filter.AtLeast, filter.Less}[i]
			f = append(f, filter.Condition{Type: filter.Datetime, Column: column, Operator: operator, Time: r.moment(name, text)})
		}
	}
	return f
}

// filter returns the parameter of that name, and those of the plain conditions whose columns it leaves alone.
func (r *request) filter(columns map[string]column, plain ...filter.Filter) filter.Filter {
	f, err := filter.Parse(r.Values.Get("filter"))
	if err == nil {
		f, err = filter.Bind(f, columns)
	}
	if err == nil {
		err = filter.CheckIndexed(f, columns)
	}
	if err != nil {
		r.reject("", "%v", err)
		return nil
	}
	return append(f, slices.DeleteFunc(slices.Concat(plain...), func(c filter.Condition) bool {
		return slices.ContainsFunc(f, func(given filter.Condition) bool { return given.Column == c.Column })
	})...)
}

// paging is the meta of a list with numbered pages.
type paging struct {
	Page       int `json:"page"`
	Limit      int `json:"limit"`
	TotalItems int `json:"totalItems"`
	TotalPages int `json:"totalPages"`
}

// fetchPage returns the page that the request asks for, of the rows that from selects.
func fetchPage[T any](ctx context.Context, r *request, columns, from, order string) ([]T, paging, error) {
	p := paging{Page: r.number("page", 1, 1, 1<<30), Limit: r.number("limit", 50, 1, 100)}
	skipped := (p.Page - 1) * p.Limit
	rows, err := fetch[T](ctx, r, fmt.Sprintf("SELECT %s FROM %s ORDER BY %s LIMIT %d OFFSET %d", columns, from, order, p.Limit, skipped))
	if err != nil {
		return nil, p, err
	}
	if p.TotalItems = skipped + len(rows); len(rows) == p.Limit || (len(rows) == 0 && skipped > 0) {
		counts, err := fetch[struct {
			Rows uint64 `col:"rows"`
		}](ctx, r, "SELECT count() AS rows FROM (SELECT 1 FROM "+from+")")
		if err != nil {
			return nil, p, err
		}
		p.TotalItems = int(counts[0].Rows)
	}
	p.TotalPages = (p.TotalItems + p.Limit - 1) / p.Limit
	return rows, p, nil
}
