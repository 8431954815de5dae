package query

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// paging is the meta of a list with numbered pages.
type paging struct {
	Page       int `json:"page"`
	Limit      int `json:"limit"`
	TotalItems int `json:"totalItems"`
	TotalPages int `json:"totalPages"`
}

// paging reads the parameters page and limit.
func (r *request) paging() paging {
	return paging{Page: r.number("page", 1, 1, 1<<30), Limit: r.number("limit", 50, 1, 100)}
}

func (p *paging) skipped() int { return (p.Page - 1) * p.Limit }

func (p *paging) setTotal(items int) {
	p.TotalItems = items
	p.TotalPages = (items + p.Limit - 1) / p.Limit
}

// fetchPage returns the page that the request names, of the rows in a FROM clause.
func fetchPage[T any](ctx context.Context, r *request, columns, from, orderBy string) ([]T, paging, error) {
	meta := r.paging()
	skipped := meta.skipped()
	rows, err := fetch[T](ctx, r,
		fmt.Sprintf("SELECT %s FROM %s ORDER BY %s LIMIT %d OFFSET %d", columns, from, orderBy, meta.Limit, skipped))
	if err != nil {
		return nil, meta, err
	}
	meta.setTotal(skipped + len(rows))
	// Only the last page tells the total by itself.
	if len(rows) == meta.Limit || (len(rows) == 0 && skipped > 0) {
		type total struct {
			Rows uint64 `col:"rows"`
		}
		totals, err := fetch[total](ctx, r, "SELECT count() AS rows FROM (SELECT 1 FROM "+from+")")
		if err != nil {
			return nil, meta, err
		}
		meta.setTotal(int(totals[0].Rows))
	}
	return rows, meta, nil
}

// toStandardBase64 takes either alphabet of base64, also where a + has become a space on its way.
var toStandardBase64 = strings.NewReplacer("-", "+", " ", "+", "_", "/", "=", "")

// readCursor returns nil on the first page.
func readCursor[T any](r *request) *T { return parseCursor[T](r, r.Values.Get("cursor")) }

func parseCursor[T any](r *request, text string) *T {
	text = toStandardBase64.Replace(text)
	if text == "" {
		return nil
	}
	cursor := new(T)
	data, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(data, cursor) != nil {
		r.rejectCursor()
	}
	return cursor
}

func (r *request) rejectCursor() { r.reject("", "The cursor is not one that this route gave.") }

func writeCursor(encoding *base64.Encoding, cursor any) string {
	data, _ := json.Marshal(cursor) // Its fields are texts and times within the years that JSON can spell.
	return encoding.EncodeToString(data)
}

// cursorTime spells a cursor's time in SQL. A client can put any time there, so it is clamped.
func cursorTime(at time.Time) string {
	return clickhouse.Time(row.TimeOf(at).Clamp(new(row.Adjustments)))
}
