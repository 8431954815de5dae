package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/jobs/export"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

type exportsCommand struct {
	Create exportsCreate `cmd:"" help:"Export a project to a destination on a schedule."`
	List   exportsList   `cmd:"" default:"1" help:"List the scheduled exports, and how each is doing."`
	Runs   exportsRuns   `cmd:"" help:"Show the latest runs of one."`
	Run    exportsRun    `cmd:"" help:"Run one now, and wait until it has exported all that is stored."`
	Update exportsUpdate `cmd:"" help:"Change the frequency or the credentials of one."`
	Pause  exportsPause  `cmd:"" help:"Stop running one."`
	Resume exportsResume `cmd:"" help:"Run one again. It catches up."`
	Delete exportsDelete `cmd:"" help:"Remove one. Its files stay."`

	EncryptionKey string `env:"ENCRYPTION_KEY" help:"Encrypts a bucket's secret. It must be that of \"serve\"; \"up\" has its own."`
	outputFlags
	target
}

// with calls f with the catalog and the tables.
func (c *exportsCommand) with(ctx context.Context, log *slog.Logger, f func(*catalog.Catalog, *clickhouse.Client) error) error {
	return c.withCatalog(ctx, log, func(current *catalog.Catalog) error {
		db, err := c.openClickHouse()
		if err != nil {
			return err
		}
		defer func() { _ = db.Close() }()
		return f(current, db)
	})
}

func (c *exportsCommand) seal(e *catalog.Export, secret string) error {
	if c.local() == "" {
		return export.Seal(e, secret, c.EncryptionKey)
	}
	state, _, err := c.local().Running()
	if err != nil {
		return err
	}
	return export.Seal(e, secret, state.SigningKey)
}

// exportStatus is an export as an operator sees it, which is without its secret.
type exportStatus struct {
	Name        string        `json:"name"`
	ProjectID   string        `json:"projectId"`
	Destination string        `json:"destination"`
	Endpoint    string        `json:"endpoint,omitempty"`
	AccessKeyID string        `json:"accessKeyId,omitempty"`
	Layout      export.Layout `json:"layout"`
	Every       string        `json:"every"`
	From        time.Time     `json:"from,omitzero"`
	State       string        `json:"state"`
	// Through is where the latest finished window ends.
	Through time.Time `json:"through,omitzero"`
	Error   string    `json:"error,omitempty"`
}

// show prints how exports are doing.
func (c *exportsCommand) show(ctx context.Context, current *catalog.Catalog, db *clickhouse.Client, exports ...catalog.Export) error {
	statuses := []exportStatus{}
	for _, e := range exports {
		runs, err := export.Runs(ctx, db, e.ID, 2)
		if err != nil {
			return err
		}
		runs = append(runs, export.Run{}, export.Run{})
		s := exportStatus{
			Name: e.Name, ProjectID: e.ProjectID, Destination: export.Address(e.Place), Endpoint: e.Place.Endpoint, AccessKeyID: e.Place.AccessKeyID,
			Layout: e.Layout, Every: e.Every.String(), From: e.From, State: "idle", Through: runs[0].To, Error: runs[0].Error,
		}
		if runs[0].Finished.IsZero() {
			s.Through = runs[1].To
		}
		switch _, exists := current.Projects.Get(e.ProjectID); {
		case !exists:
			s.State = "no project"
		case e.Paused:
			s.State = "paused"
		case s.Error != "":
			s.State = "failing"
		case runs[0].Number > 0 && runs[0].Finished.IsZero():
			s.State = "running"
		case export.Due(e, runs[0]).Before(time.Now()):
			s.State = "due"
		}
		statuses = append(statuses, s)
	}
	return c.print(statuses, func() {
		printTable("NAME\tPROJECT\tDESTINATION\tFORMAT\tEVERY\tSTATE\tEXPORTED THROUGH\tERROR", statuses, func(s exportStatus) []any {
			return []any{s.Name, s.ProjectID, s.Destination, strings.ToLower(s.Layout.FileType), s.Every, s.State, ifSet(s.Through), s.Error}
		})
	})
}

func ifSet(t time.Time) any {
	if t.IsZero() {
		return "-"
	}
	return t
}

type exportName struct {
	Name string `arg:"" help:"Name of the export."`
}

func (n exportName) matches(e catalog.Export) bool {
	return strings.EqualFold(e.Name, strings.TrimSpace(n.Name))
}

// with calls f with the export of that name.
func (n exportName) with(ctx context.Context, log *slog.Logger, parent *exportsCommand, f func(*catalog.Catalog, *clickhouse.Client, catalog.Export) error) error {
	return parent.with(ctx, log, func(current *catalog.Catalog, db *clickhouse.Client) error {
		named := current.Exports.Where(n.matches)
		if len(named) == 0 {
			return fmt.Errorf("no export is named %q; `tracefold exports list` shows them", n.Name)
		}
		return f(current, db, named[0])
	})
}

// change stores what edit makes of the export of that name, and shows it.
func (n exportName) change(ctx context.Context, log *slog.Logger, parent *exportsCommand, edit func(*catalog.Export) error) error {
	return n.with(ctx, log, parent, func(current *catalog.Catalog, db *clickhouse.Client, e catalog.Export) error {
		if err := edit(&e); err != nil {
			return err
		}
		if err := current.Exports.Put(ctx, e.ID, e); err != nil {
			return err
		}
		return parent.show(ctx, current, db, e)
	})
}

type exportsCreate struct {
	exportName
	destinationFlags
	Every string `default:"hourly" help:"hourly, daily, weekly, or a length of time such as 20m."`
	From  string `placeholder:"TIME" help:"Leave out rows that started earlier: a time with its zone, a date (UTC), a duration before now, or now."`
}

var plainExportName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,99}$`)

func (c *exportsCreate) Run(ctx context.Context, log *slog.Logger, parent *exportsCommand) error {
	if !plainExportName.MatchString(c.Name) {
		return errors.New("an export's name comes before its destination, and has up to 100 letters, digits, dots, hyphens and underscores")
	}
	if !strings.Contains(c.Destination, "://") && parent.local() == "" {
		return errors.New("a scheduled export moves between processes, so under `serve` it needs a bucket: s3://bucket/prefix")
	}
	return parent.with(ctx, log, func(current *catalog.Catalog, db *clickhouse.Client) error {
		e, to, err := c.open(ctx, current)
		if err != nil {
			return err
		}
		e.ID, e.Name = catalog.NewID(), c.Name
		if err := c.schedule(&e); err != nil {
			return err
		}
		for _, other := range current.Exports.All() {
			samePlace := other.ProjectID == e.ProjectID && other.Place.Endpoint == e.Place.Endpoint && export.Address(other.Place) == export.Address(e.Place)
			if samePlace || c.matches(other) {
				return fmt.Errorf("the export %s has the same name, or the same project and destination", other.Name)
			}
		}
		if e.Place.Folder == "" {
			if err := parent.seal(&e, c.SecretAccessKey); err != nil {
				return err
			}
		}
		if err := to.Probe(ctx); err != nil {
			return fmt.Errorf("try the destination: %w", err)
		}
		if err := to.CheckUnused(ctx, e.From); err != nil {
			return err
		}
		if err := current.Exports.Put(ctx, e.ID, e); err != nil {
			return err
		}
		return parent.show(ctx, current, db, e)
	})
}

func (c *exportsCreate) schedule(e *catalog.Export) (err error) {
	if e.Every, err = export.Frequency(c.Every); err != nil {
		return fmt.Errorf("--every: %w", err)
	}
	if c.From == "" {
		return nil
	}
	from, err := isotime.Moment(c.From, time.Now())
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	e.From = export.Clamp(from)
	return nil
}

type exportsList struct{}

func (exportsList) Run(ctx context.Context, log *slog.Logger, parent *exportsCommand) error {
	return parent.with(ctx, log, func(current *catalog.Catalog, db *clickhouse.Client) error {
		all := current.Exports.All()
		slices.SortFunc(all, func(a, b catalog.Export) int { return strings.Compare(a.Name, b.Name) })
		return parent.show(ctx, current, db, all...)
	})
}

type exportsRuns struct {
	exportName
	Limit uint16 `default:"20" help:"How many."`
}

func (c *exportsRuns) Run(ctx context.Context, log *slog.Logger, parent *exportsCommand) error {
	return c.with(ctx, log, parent, func(_ *catalog.Catalog, db *clickhouse.Client, e catalog.Export) error {
		runs, err := export.Runs(ctx, db, e.ID, int(c.Limit))
		if err != nil {
			return err
		}
		return parent.print(runs, func() {
			printTable("RUN\tFROM\tTO\tROWS\tFINISHED\tWORKER\tERROR", runs, func(r export.Run) []any {
				return []any{r.Number, ifSet(r.From), ifSet(r.To), r.Rows(), ifSet(r.Finished), r.Worker, r.Error}
			})
		})
	})
}

type exportsRun struct{ exportName }

func (c *exportsRun) Run(ctx context.Context, log *slog.Logger, parent *exportsCommand) error {
	return c.with(ctx, log, parent, func(current *catalog.Catalog, db *clickhouse.Client, e catalog.Export) error {
		if e.Paused || e.From.After(time.Now()) {
			return fmt.Errorf("the export %s is paused, or its start has not come", e.Name)
		}
		asked, err := export.Ask(ctx, current, db, e)
		if err != nil {
			return err
		}
		return parent.show(ctx, current, db, asked)
	})
}

type exportsUpdate struct {
	exportName
	Every string `help:"hourly, daily, weekly, or a length of time such as 20m."`
	accessFlags
}

func (c *exportsUpdate) Run(ctx context.Context, log *slog.Logger, parent *exportsCommand) error {
	return c.change(ctx, log, parent, func(e *catalog.Export) (err error) {
		newAccess := e.Place.Folder == "" && c.accessFlags != accessFlags{}
		if c.Every == "" && !newAccess {
			return errors.New("give --every, or a bucket's --access-key-id with its secret")
		}
		if c.Every != "" {
			if e.Every, err = export.Frequency(c.Every); err != nil {
				return fmt.Errorf("--every: %w", err)
			}
		}
		if !newAccess {
			return nil
		}
		e.Place.AccessKeyID = cmp.Or(c.AccessKeyID, e.Place.AccessKeyID)
		to, err := export.Open(ctx, e.Place, c.SecretAccessKey, e.ProjectID)
		if err == nil {
			err = to.Probe(ctx)
		}
		if err != nil {
			return fmt.Errorf("try the destination: %w", err)
		}
		return parent.seal(e, c.SecretAccessKey)
	})
}

type exportsPause struct{ exportName }

func (c *exportsPause) Run(ctx context.Context, log *slog.Logger, parent *exportsCommand) error {
	return c.change(ctx, log, parent, func(e *catalog.Export) error {
		e.Paused = true
		return nil
	})
}

type exportsResume struct{ exportName }

func (c *exportsResume) Run(ctx context.Context, log *slog.Logger, parent *exportsCommand) error {
	return c.change(ctx, log, parent, func(e *catalog.Export) error {
		e.Paused = false
		return nil
	})
}

type exportsDelete struct{ exportName }

func (c *exportsDelete) Run(ctx context.Context, log *slog.Logger, parent *exportsCommand) error {
	return c.with(ctx, log, parent, func(current *catalog.Catalog, db *clickhouse.Client, e catalog.Export) error {
		if err := current.Exports.Delete(ctx, e.ID); err != nil {
			return err
		}
		if err := export.Forget(ctx, db, e.ID); err != nil {
			return err
		}
		return parent.print(map[string]string{"deleted": e.Name}, func() { fmt.Printf("Deleted the export %s. Its files stay.\n", e.Name) })
	})
}
