package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

// Request asks for the rows that started in one range of time.
type Request struct {
	// From and To are as an operator writes them. To is not included.
	From, To string
	Format   Format
	// WindowRows replaces the constant of that name, unless it is zero.
	WindowRows int64
}

// Progress is how far an export of one range has come. It lies in the destination until the export is complete,
// so the same request goes on where it stopped, with the times that "7d" and "now" meant at first.
type Progress struct {
	Windows []Window `json:"windows"`
	// Done counts the windows that have their manifest.
	Done int `json:"done"`
	// Expected is close to the number of rows. It counts versions that have been replaced too.
	Expected int64 `json:"expected"`
	Rows     int64 `json:"-"`
	Resumed  bool  `json:"-"`
}

// progressName is the same for the same request. An earlier version's export must be found under it, so the text that
// is hashed must not change.
func (q Request) progressName() string {
	const text = "export.Request{From:%q, To:%q, Layout:catalog.ExportLayout{Source:%q, FileType:%q, Compressed:%t, " +
		"FieldGroups:%#v}, WindowRows:%d}"
	f := q.Format
	hash := sha256.Sum256(fmt.Appendf(nil, text,
		q.From, q.To, f.Source, f.FileType, f.Compressed, f.FieldGroups, q.WindowRows))
	return fmt.Sprintf("unfinished-%x.json", hash[:8])
}

// Once exports a range. It calls report when it has a plan, and after each row.
func (r Reader) Once(ctx context.Context, to *Destination, request Request, report func(Progress)) (Progress, error) {
	key := to.root + request.progressName()
	var p Progress
	save := func() error {
		data, err := json.Marshal(p)
		if err != nil {
			return err
		}
		return to.store.Put(ctx, key, data)
	}
	saved, err := to.store.Get(ctx, key, 0, -1)
	if err == nil {
		p.Resumed = true
		err = json.Unmarshal(saved, &p)
	} else if errors.Is(err, objstore.ErrNotFound) {
		p, err = r.plan(ctx, to, request)
		if err == nil {
			err = save()
		}
	}
	if err != nil {
		return p, err
	}
	for _, w := range p.Windows {
		p.Rows += w.Rows()
	}
	report(p)
	writer := windowWriter{Reader: r, Destination: to, format: request.Format, onRow: func() {
		p.Rows++
		report(p)
	}}
	for ; p.Done < len(p.Windows); p.Done++ {
		w := &p.Windows[p.Done]
		pick := func(d *directory) scope { return d.between(to.projectID, w.From, w.To) }
		if err := writer.writeWindow(ctx, w, pick, save); err != nil {
			return p, err
		}
	}
	return p, to.store.Delete(ctx, key)
}

func (q Request) resolve(now time.Time) (from, to time.Time, err error) {
	from, err = isotime.Moment(q.From, now)
	if err != nil {
		return from, to, fmt.Errorf("from: %w", err)
	}
	to, err = isotime.Moment(q.To, now)
	if err != nil {
		return from, to, fmt.Errorf("to: %w", err)
	}
	from, to = Clamp(from), Clamp(to)
	if !from.Before(to) {
		err = fmt.Errorf("from (%s) must be before to (%s), which is not included", iso(from), iso(to))
	}
	return from, to, err
}

// Clamp returns the nearest millisecond that the tables hold.
func Clamp(t time.Time) time.Time {
	return min(max(row.TimeOf(t), row.MinTime), row.MaxTime).Floor(row.Millisecond).Std()
}

// plan cuts the range into windows.
func (r Reader) plan(ctx context.Context, to *Destination, request Request) (p Progress, err error) {
	from, end, err := request.resolve(time.Now())
	if err != nil {
		return p, err
	}
	var times []string
	for _, d := range directoriesOf[request.Format.Source] {
		s := d.between(to.projectID, from, end)
		times = append(times, fmt.Sprintf("SELECT %s AS minute FROM %s WHERE %s AND %s",
			d.minute(), d.table, s.keys, s.rows))
	}
	var minute row.Time
	var rows, held uint64
	query := "SELECT minute, count() FROM (" + strings.Join(times, " UNION ALL ") + ") GROUP BY minute ORDER BY minute"
	err = clickhouse.Each(ctx, r.ClickHouse, query, []any{&minute, &rows}, func() error {
		// Files are named by the second in which their window ends.
		if held >= uint64(cmp.Or(request.WindowRows, WindowRows)) && minute.Std().Before(end.Truncate(time.Second)) {
			p.Windows = append(p.Windows, Window{From: from, To: minute.Std()})
			from = minute.Std()
			held = 0
		}
		held += rows
		p.Expected += int64(rows)
		return nil
	})
	if err != nil {
		return p, fmt.Errorf("count the rows: %w", err)
	}
	p.Windows = append(p.Windows, Window{From: from, To: end})
	for _, w := range p.Windows {
		if _, err := to.store.Stat(ctx, to.root+manifestName(w.To)); err == nil {
			return p, fmt.Errorf("%s%s is there already, and an export never replaces another: "+
				"choose another destination", to.listed, manifestName(w.To))
		} else if !errors.Is(err, objstore.ErrNotFound) {
			return p, err
		}
	}
	return p, nil
}
