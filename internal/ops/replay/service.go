// Package replay goes back to what was ingested: it finds the events behind a row, sends a project's events through
// the processor again, and has stored rows priced anew.
//
// It writes no row itself. All goes through the overflow lane as forced pointers, so it is safe beside live traffic,
// and anything that is done twice only writes the same rows again.
package replay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// Service is safe for concurrent use. The caller closes its clients.
type Service struct {
	Kafka   *kafka.Cluster
	Client  *kgo.Client
	Catalog *catalog.Catalog
	Log     *slog.Logger
	// ClickHouse is needed only by Reprice and Find, and Raw only by Find.
	ClickHouse *clickhouse.Client
	Raw        raw.Store
}

// ErrInvalid marks a request that cannot be carried out as it is written.
var ErrInvalid = errors.New("invalid request")

type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }

func invalidf(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }

// Period is a range of time as an operator writes it: see isotime.Moment. To is not included.
type Period struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (p Period) resolve(now time.Time) (from, to time.Time, err error) {
	from, err = isotime.Moment(p.From, now)
	if err != nil {
		return from, to, invalidf("from: %w", err)
	}
	to, err = isotime.Moment(p.To, now)
	if err != nil {
		return from, to, invalidf("to: %w", err)
	}
	if !from.Before(to) {
		return from, to, invalidf("from (%s) must be before to (%s), which is not included",
			from.Format(time.RFC3339), to.Format(time.RFC3339))
	}
	return from, to, nil
}

// The phases of a replay or a repricing.
const (
	Sending     = "sending"
	Paused      = "waiting for the tenant to be resumed"
	Storing     = "storing"
	Propagating = "propagating"
	Done        = "done"
)

// Progress is how far a replay or a repricing has come.
type Progress struct {
	Phase string `json:"phase"`
	// Scanned of Total have been looked at: the pointers of all projects in a replay, the model's rows in a repricing.
	Scanned int64 `json:"scanned"`
	Total   int64 `json:"total"`
	// Sent and Stored count the events of a replay, or the rows of a repricing.
	Sent   int64 `json:"sent"`
	Stored int64 `json:"stored"`
}

func (s Service) admin() *kadm.Client { return kadm.NewClient(s.Client) }

func (s Service) project(ctx context.Context, idOrName string) (catalog.Project, error) {
	if err := s.Catalog.Sync(ctx); err != nil {
		return catalog.Project{}, err
	}
	project, err := s.Catalog.FindProject(idOrName)
	if err != nil {
		return project, invalid{err}
	}
	return project, nil
}
