package query

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// column is what a filter can name.
type column struct {
	kind filter.Kind
	sql  string
	// optional makes an empty text count as null.
	optional bool
	// test, if set, returns the SQL of the whole condition.
	test func(*request, filter.Condition) string
}

func (c column) Kind() filter.Kind { return c.kind }

func text(sql string) column     { return column{kind: filter.TextColumn, sql: sql} }
func optional(sql string) column { return column{kind: filter.TextColumn, sql: sql, optional: true} }
func number(sql string) column   { return column{kind: filter.NumberColumn, sql: sql} }
func datetime(sql string) column { return column{kind: filter.TimeColumn, sql: sql} }
func array(sql string) column    { return column{kind: filter.ArrayColumn, sql: sql} }
func boolean(sql string) column  { return column{kind: filter.BooleanColumn, sql: sql} }

// all joins conditions with AND. Without any, the result is true.
func all(conditions ...string) string {
	if len(conditions) == 0 {
		return "1"
	}
	return "(" + strings.Join(conditions, ") AND (") + ")"
}

// holds returns the SQL condition that a time lies in the period.
func (p period) holds(sql string) string {
	if p == always {
		return "1"
	}
	return fmt.Sprintf("%s BETWEEN %s AND %s", sql, clickhouse.Time(p.from), clickhouse.Time(p.to))
}

// where returns the SQL for a filter that has been bound to the columns.
func (r *request) where(f filter.Filter, columns map[string]column) string {
	conditions := make([]string, len(f))
	for i, c := range f {
		if col := columns[c.Column]; col.test != nil {
			conditions[i] = col.test(r, c)
		} else {
			conditions[i] = r.test(col, c)
		}
	}
	return all(conditions...)
}

var opposites = map[filter.Operator]filter.Operator{
	filter.DoesNotContain: filter.Contains, filter.NoneOf: filter.AnyOf, filter.IsNotNull: filter.IsNull,
}

func (r *request) test(col column, c filter.Condition) string {
	// A null contains nothing and is none of the options.
	if opposite, negated := opposites[c.Operator]; negated {
		c.Operator = opposite
		return "NOT ifNull(" + r.test(col, c) + ", 0)"
	}
	c = r.withPseudonyms(c)
	value := "(" + col.sql + ")"
	switch c.Type {
	case filter.Null:
		if col.optional {
			return "ifNull(" + value + ", '') = ''"
		}
		return "isNull(" + value + ")"
	case filter.Number, filter.NumberObject:
		return fmt.Sprintf("toFloat64(%s) %s %s", value, c.Operator, sqlNumber(c.Number))
	case filter.Datetime:
		return fmt.Sprintf("%s %s %s", value, c.Operator, clickhouse.Time(c.Time))
	case filter.Boolean, filter.BooleanObject:
		return fmt.Sprintf("%s %s %t", value, c.Operator, c.Bool)
	case filter.StringOptions, filter.CategoryOptions:
		return value + " IN " + r.parameters.Texts(c.Options)
	case filter.ArrayOptions:
		function := "hasAny"
		if c.Operator == filter.AllOf {
			function = "hasAll"
		}
		return fmt.Sprintf("%s(%s, %s)", function, value, r.parameters.Texts(c.Options))
	default:
		return r.testText(value, c)
	}
}

func sqlNumber(n float64) string { return strconv.FormatFloat(n, 'e', -1, 64) }

// withPseudonyms makes a test for a user or a session also find the rows in which that id was masked.
func (r *request) withPseudonyms(c filter.Condition) filter.Condition {
	if c.Column != "userId" && c.Column != "sessionId" {
		return c
	}
	if c.Type == filter.String && c.Operator == filter.Equal {
		c = among(c.Column, []string{c.Text})[0]
	}
	if c.Type == filter.StringOptions {
		c.Options = r.storedIDs(c.Options...)
	}
	return c
}

func (r *request) storedIDs(ids ...string) []string {
	if r.StoredIDs == nil {
		return ids
	}
	return r.StoredIDs(r.ProjectID, ids...)
}

func (r *request) testText(value string, c filter.Condition) string {
	wanted := r.parameters.Text(c.Text)
	switch c.Operator {
	case filter.Contains, filter.Matches:
		return fmt.Sprintf("position(%s, %s) > 0", value, wanted)
	case filter.StartsWith:
		return fmt.Sprintf("startsWith(%s, %s)", value, wanted)
	case filter.EndsWith:
		return fmt.Sprintf("endsWith(%s, %s)", value, wanted)
	default:
		return value + " = " + wanted
	}
}
