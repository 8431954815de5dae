package purge

import (
	"context"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// announceTimeout makes a deletion show as failing while Kafka takes no notice for the feed.
const announceTimeout = 30 * time.Second

// PlacesFunc takes a page of places in events_full or in scores.
type PlacesFunc = func(table string, places []avro.Place) error

// announce tells the feed of the rows that list finds in a table. It must come before the rows are removed, because
// nothing names them afterwards. Their markers are written by then, so the feed publishes tombstones.
//
// The deletion does not wait for that. A row that a stage stores later is announced by that stage.
func (r *round) announce(ctx context.Context, table string, list func(PlacesFunc) error) error {
	feed := r.Catalog.Feed()
	if !feed.NeedsRemovals(time.Now()) || !r.leadsToFeed(table) {
		return nil
	}
	err := list(func(table string, places []avro.Place) error {
		if err := announce.KeepRemoval(ctx, r.Raw, table, places); err != nil || !feed.IsOn() {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, announceTimeout)
		defer cancel()
		return announce.Send(ctx, r.Producer, r.Names, table, places)
	})
	if err != nil {
		return fmt.Errorf("tell the feed what is deleted from %s: %w", table, err)
	}
	return nil
}

// leadsToFeed reports whether a table's rows name records of the feed. Langfuse removes rows before we learn of its
// deletion, so beside it the summaries count too.
func (r *round) leadsToFeed(table string) bool {
	if table == row.Summaries {
		return r.Catalog.Attached() || r.Catalog.Langfuse().Tables
	}
	return table == row.EventsFull || table == row.Scores
}

// placeSource is one way in which the rows of a table name places in a table of the feed.
type placeSource struct {
	announce.Source
	feedTable string
	// traceOf, if set, turns what the source selects as the trace's id into that id.
	traceOf func(string) string
}

var placeSources = []placeSource{
	{Source: announce.Spans, feedTable: row.EventsFull},
	{Source: announce.Scores, feedTable: row.Scores},
	{
		Source: announce.Source{
			Table: row.Summaries, TraceID: "id", Time: "time",
			ID:     fmt.Sprintf("if(kind = '%s', concat('%s', id), part)", avro.KindTrace, entity.RootPrefix),
			Filter: fmt.Sprintf("kind IN ('%s', '%s', '%s')", avro.KindSpans, avro.KindTrace, entity.KindMembers),
		},
		feedTable: row.EventsFull,
	},
	{
		Source: announce.Source{
			Table: row.Summaries, TraceID: "data", ID: "id", Time: "time", Filter: "kind = '" + avro.KindScore + "'",
		},
		feedTable: row.Scores,
		traceOf: func(data string) string {
			return entity.DeletionInfoOf(&row.Summary{Kind: avro.KindScore, Data: []byte(data)}).TraceID
		},
	},
}

func (c clickHouse) Places(ctx context.Context, name string, hits []Hit, f PlacesFunc) error {
	return c.placesWhere(ctx, name, tableNamed(name).hitsSQL(hits), f)
}

func (c clickHouse) ExpiredPlaces(ctx context.Context, name string, cuts map[string]row.Time, f PlacesFunc) error {
	for _, expired := range tableNamed(name).expiredSQL(cuts) {
		if err := c.placesWhere(ctx, name, expired, f); err != nil {
			return err
		}
	}
	return nil
}

func (c clickHouse) placesWhere(ctx context.Context, name, condition string, f PlacesFunc) error {
	for _, source := range placeSources {
		if source.Table != name {
			continue
		}
		page := func(places []avro.Place) error {
			if source.traceOf != nil {
				for i := range places {
					places[i].TraceID = source.traceOf(places[i].TraceID)
				}
			}
			return f(source.feedTable, places)
		}
		if err := source.List(ctx, c.db, condition, page); err != nil {
			return err
		}
	}
	return nil
}
