// Package unpriced finds the model calls that are stored without a cost, and says how to give them one.
//
// One process surveys the tables now and then, and publishes the result in the status topic. Every process, and the
// command line, makes its report and its metrics of that. Nothing is counted on the way in, so the result is the same
// after a restart or a replay, and a call leaves it when its row gets a cost.
package unpriced

import (
	"cmp"
	"context"
	_ "embed" // for the statements
	"fmt"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// The causes for which a call has no cost. They are values of a metric's label.
const (
	// NoPrice means that no model matches the name.
	NoPrice = "no_price"
	// UsageNotPriced means that a model matches, and prices none of the call's usage keys.
	UsageNotPriced = "usage_not_priced"
	// NoUsage means that a model matches, and that the call has text which was neither reported nor counted.
	NoUsage = "no_usage"
	// NoModel means that the call has tokens and no model name.
	NoModel = "no_model"
	// NameTooLong means that the name has more than maxNameBytes, so that only its start is shown.
	NameTooLong = "name_too_long"
)

// These limits bound a survey, and with it the rows that are shown and the series of the metric.
const (
	maxGroups           = 100
	maxGroupsPerProject = 10
	maxNameBytes        = 256
	maxUsageKeys        = 8
	maxUsageKeyBytes    = 100
	maxIDBytes          = 200
)

// maxQueryTime is how long ClickHouse may work on one statement.
const maxQueryTime = time.Minute

//go:embed survey.sql
var statementsText string

var statements = template.Must(template.New("").Parse(statementsText))

// scope is what a survey covers.
type scope struct {
	// legacy says that the calls are in the table observations. In every other write mode, events_core has them all.
	legacy     bool
	since      time.Time
	projectIDs []string
	// models are those of all projects.
	models []pricing.Model
}

type idRow struct {
	ID string `col:"listed_id"`
}

// suspectRow is a project that may have unpriced calls.
type suspectRow struct {
	ID string `col:"listed_id"`
	// LacksUsage says that some have no usage, and so must be told from wrappers.
	LacksUsage bool `col:"lacks_usage"`
}

// groupRow is a group with the totals of its project.
type groupRow struct {
	avro.UnpricedGroup
	ProjectGroups int64 `col:"project_groups"`
	ProjectCalls  int64 `col:"project_calls"`
}

// survey reads the tables.
func survey(ctx context.Context, db *clickhouse.Client, s scope) (*avro.UnpricedSurvey, error) {
	at := time.Now()
	tables := s.tables()
	// A cheap statement finds the projects that need the costly one, which is none where all calls have a cost.
	suspects, err := clickhouse.Select[suspectRow](ctx, db, s.statement("suspects"), tables...)
	if err != nil {
		return nil, err
	}
	var rows []groupRow
	if len(suspects) > 0 {
		tables = append(tables, suspectTables(suspects)...)
		rows, err = clickhouse.Select[groupRow](ctx, db, s.statement("groups"), tables...)
	}
	if err != nil {
		return nil, err
	}
	result := shareOut(rows)
	result.At = row.TimeOf(at)
	result.Since = row.TimeOf(s.since)
	return result, nil
}

// tables returns the lists of ids that the statements read.
func (s scope) tables() []clickhouse.Table {
	var projects, free, counting []idRow
	for _, id := range s.projectIDs {
		projects = append(projects, idRow{id})
	}
	for _, model := range s.models {
		if isFree(model) {
			free = append(free, idRow{model.ID})
		}
		// A model that has changed since may not have had its tokenizer when a row was written.
		if model.Tokenizer != "" && model.UpdatedAt.Before(s.since) {
			counting = append(counting, idRow{model.ID})
		}
	}
	return []clickhouse.Table{
		clickhouse.NewTable("known_projects", projects),
		clickhouse.NewTable("free_models", free),
		clickhouse.NewTable("counting_models", counting),
	}
}

func suspectTables(suspects []suspectRow) []clickhouse.Table {
	var all, withoutUsage []idRow
	for _, suspect := range suspects {
		all = append(all, idRow{suspect.ID})
		if suspect.LacksUsage {
			withoutUsage = append(withoutUsage, idRow{suspect.ID})
		}
	}
	return []clickhouse.Table{
		clickhouse.NewTable("suspect_projects", all),
		clickhouse.NewTable("projects_without_usage", withoutUsage),
	}
}

func (s scope) statement(name string) string {
	var sql strings.Builder
	err := statements.ExecuteTemplate(&sql, name, map[string]any{
		"Legacy": s.legacy, "Since": clickhouse.Time(s.since.UnixMicro()), "MaxSeconds": maxQueryTime.Seconds(),
		"MaxGroups": maxGroupsPerProject, "MaxNameBytes": maxNameBytes, "MaxIDBytes": maxIDBytes,
		"MaxKeys": maxUsageKeys, "MaxKeyBytes": maxUsageKeyBytes,
		"NoPrice": NoPrice, "UsageNotPriced": UsageNotPriced, "NoUsage": NoUsage, "NoModel": NoModel,
		"NameTooLong": NameTooLong,
	})
	if err != nil {
		panic(fmt.Errorf("write the statement %q: %w", name, err))
	}
	return sql.String()
}

// isFree reports whether the model has prices, and all are 0. That is how an operator says that it costs nothing.
func isFree(model pricing.Model) bool {
	prices := 0
	for _, tier := range model.Tiers {
		for _, price := range tier.Prices {
			if !price.IsZero() {
				return false
			}
			prices++
		}
	}
	return prices > 0
}

// shareOut takes every project's largest group, then every project's second, and so on until there is no more room.
// So a project with many names cannot crowd out another.
func shareOut(rows []groupRow) *avro.UnpricedSurvey {
	slices.SortFunc(rows, func(a, b groupRow) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.ProjectID, b.ProjectID),
			cmp.Compare(a.Model, b.Model), cmp.Compare(a.Cause, b.Cause))
	})
	result := new(avro.UnpricedSurvey)
	var rounds [maxGroupsPerProject][]avro.UnpricedGroup
	taken := map[string]int{}
	for _, group := range rows {
		round := taken[group.ProjectID]
		taken[group.ProjectID]++
		rounds[round] = append(rounds[round], group.UnpricedGroup)
		if round == 0 {
			result.OmittedGroups += group.ProjectGroups
			result.OmittedCalls += group.ProjectCalls
		}
	}
	groups := slices.Concat(rounds[:]...)
	result.Groups = groups[:min(len(groups), maxGroups)]
	for _, group := range result.Groups {
		result.OmittedGroups--
		result.OmittedCalls -= group.Calls
	}
	return result
}
