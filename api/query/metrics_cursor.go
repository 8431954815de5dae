package query

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// A page of the metrics begins after the sort keys of the last group of the page before. Those keys are the group's
// own values, so no traffic moves a group from one side of a cursor to the other. Traffic does move a group in an order
// by a metric. Such an order is a ranking, and has no cursor.

// sortedBytes is the length by which texts are sorted. A cursor must fit in a URL, and a text may have any length.
const sortedBytes = 100

// ordering is one step of an answer's order. Nulls come last in either direction.
type ordering struct {
	result
	direction string
}

// sortKey is a number or a short text, and differs for any two values of a group.
func (o *ordering) sortKey() string {
	if o.isMetric || o.kind == filter.NumberColumn {
		return o.sql
	}
	return fmt.Sprintf("if(length(%[1]s) > %[2]d, concat(left(%[1]s, %[2]d), hex(sipHash128(%[1]s))), %[1]s)",
		"toString("+o.sql+")", sortedBytes)
}

// sorting spares the work of the sort keys where no cursor comes in or goes out.
func (q *metricsQuery) sorting() string {
	steps := mapped(q.order, func(o *ordering) string {
		if q.isPaged() || q.after != nil {
			return o.sortKey() + " " + o.direction
		}
		return o.sql + " " + o.direction
	})
	return strings.Join(steps, ", ")
}

func (q *metricsQuery) isRanking() bool {
	return slices.ContainsFunc(q.order, func(o ordering) bool { return o.isMetric })
}

func (q *metricsQuery) isPaged() bool { return q.rowLimit > 0 && len(q.groups) > 0 && !q.isRanking() }

// A position is a group's sort keys, each as text in hex or as nullKey, with commas between them.
const nullKey = "null"

func (q *metricsQuery) position() string {
	keys := mapped(q.order, func(o *ordering) string {
		return "ifNull(hex(toString(" + o.sortKey() + ")), '" + nullKey + "')"
	})
	return "CAST(concatWithSeparator(',', " + strings.Join(keys, ", ") + "), 'String')"
}

// endOfBucket is the position that no group of a bucket follows, in an order that begins with the time.
func (q *metricsQuery) endOfBucket(bucket uint32) string {
	return hex.EncodeToString(fmt.Append(nil, bucket)) + strings.Repeat(","+nullKey, len(q.order)-1)
}

type metricsCursor struct {
	// Order tells a cursor of another query, whose position would mean something else.
	Order    uint32 `json:"order"`
	Position string `json:"after"`
}

func (q *metricsQuery) orderChecksum() uint32 {
	steps := mapped(q.order, func(o *ordering) string { return o.name + " " + o.direction })
	if q.series != nil {
		steps = append(steps, q.series.function)
	}
	return crc32.ChecksumIEEE([]byte(q.table + q.rows + strings.Join(steps, "\n")))
}

// cursorAfter returns "" for an answer that cannot be continued.
func (q *metricsQuery) cursorAfter(last metricsRow) string {
	if !q.isPaged() {
		return ""
	}
	return writeCursor(base64.RawURLEncoding, metricsCursor{q.orderChecksum(), last.Position})
}

// readPosition sets q.after, unless the cursor is empty.
func (q *metricsQuery) readPosition(r *request, text string) {
	cursor := parseCursor[metricsCursor](r, text)
	if cursor == nil {
		return
	}
	keys := strings.Split(cursor.Position, ",")
	if q.isRanking() || cursor.Order != q.orderChecksum() || len(keys) != len(q.order) {
		r.reject("", "The cursor is not one of this query. Keep the view, dimensions, timeDimension and orderBy.")
		return
	}
	for i, key := range keys {
		q.after = append(q.after, readSortKey(r, key, q.order[i].kind))
	}
}

// readSortKey returns nil, a float64 or a string.
func readSortKey(r *request, spelled string, kind filter.Kind) any {
	if spelled == nullKey {
		return nil
	}
	text, err := hex.DecodeString(spelled)
	var key any = string(text)
	if err == nil && kind == filter.NumberColumn {
		key, err = strconv.ParseFloat(string(text), 64)
	}
	if err != nil {
		r.rejectCursor()
	}
	return key
}

// afterCursor returns the condition for the rows of the groups that follow the cursor.
func (q *metricsQuery) afterCursor(r *request) string {
	if q.after == nil {
		return all()
	}
	follows := "0"
	for i, o := range slices.Backward(q.order) {
		var value string
		switch key := q.after[i].(type) {
		case nil:
			follows = all("isNull("+o.sortKey()+")", follows)
			continue
		case float64:
			value = sqlNumber(key)
		case string:
			// A text that was cut may end within a character.
			value = "unhex(" + r.parameters.Text(hex.EncodeToString([]byte(key))) + ")"
		}
		beyond := map[string]string{"asc": ">", "desc": "<"}[o.direction]
		follows = fmt.Sprintf("isNull(%[1]s) OR %[1]s %[2]s %[3]s OR (%[1]s = %[3]s AND (%[4]s))",
			o.sortKey(), beyond, value, follows)
	}
	return follows
}

// cursorBucket returns the bucket in which the last page ended, if the order begins with the time.
func (q *metricsQuery) cursorBucket() (start time.Time, known bool) {
	if q.after == nil || q.order[0].name != timeDimension {
		return time.Time{}, false
	}
	seconds, known := q.after[0].(float64)
	return time.Unix(int64(min(max(seconds, 0), math.MaxUint32)), 0).UTC(), known
}

// unread is the period without the buckets that earlier pages have finished. The primary key skips their rows.
func (q *metricsQuery) unread() period {
	p := q.period
	if start, known := q.cursorBucket(); known && q.order[0].direction == "asc" {
		p.from = max(p.from, row.TimeOf(start))
	}
	return p
}

// unfilled is the period without the buckets in which earlier pages have had a row.
func (q *metricsQuery) unfilled() period {
	p := q.period
	if start, known := q.cursorBucket(); known {
		p.from = max(p.from, row.TimeOf(q.series.next(start)))
	}
	return p
}
