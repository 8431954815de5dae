package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tracefold/tracefold/api"
	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/api/sampling"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/jobs/sweeper"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/health"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/writemode"
	"github.com/tracefold/tracefold/processor"
	"github.com/tracefold/tracefold/propagation"
	"github.com/tracefold/tracefold/propagation/backfill"
	"github.com/tracefold/tracefold/writer"
)

// defaults gives the flags the values that the packages declare.
func defaults() kong.Vars {
	return kong.Vars{
		"version":              version,
		"data_dir":             string(datadir.Default()),
		"request_bytes":        size(api.DefaultLimits.RequestBytes).String(),
		"nesting":              strconv.Itoa(api.DefaultLimits.Nesting),
		"read_timeout":         api.DefaultLimits.ReadTimeout.String(),
		"root_wait":            processor.DefaultRootWait.String(),
		"flush_interval":       writer.DefaultFlush.Interval.String(),
		"propagation_interval": propagation.DefaultInterval.String(),
		"retention":            fmt.Sprint(sweeper.DefaultRetention.Hours()/24, "d"),
		"erase_after":          fmt.Sprint(purge.DefaultEraseAfter.Hours()/24, "d"),
		"query_timeout":        query.DefaultLimits.Timeout.String(),
		"query_memory":         size(query.DefaultLimits.MemoryBytes).String(),
		"answer_bytes":         strconv.Itoa(query.DefaultLimits.AnswerBytes),
		"backfill_chunk":       strconv.Itoa(backfill.DefaultChunk),
		"backfill_threads":     strconv.Itoa(backfill.DefaultThreads),
		"key_grace":            postgres.DefaultKeyGrace.String(),
		"stuck_minutes":        fmt.Sprint(health.DefaultStuckAfter.Minutes()),
	}
}

// pipelineFlags are the settings that `up` and `serve` share.
type pipelineFlags struct {
	GRPCListen string `name:"grpc-listen" env:"TRACEFOLD_GRPC_LISTEN" placeholder:"ADDRESS" help:"Also take OTLP over gRPC here, such as 127.0.0.1:4317."`
	TraceTo    string `env:"TRACEFOLD_TRACE_TO" placeholder:"URL" help:"OTLP/HTTP endpoint to which the pipeline sends traces of itself. By default OTEL_EXPORTER_OTLP_ENDPOINT."`

	Memory           size          `group:"Limits" env:"TRACEFOLD_MEMORY" placeholder:"SIZE" help:"Memory of the process, from which its budgets follow. By default the limit of its container (half of that in up), or else 2 GiB."`
	MaxRequestBytes  size          `group:"Limits" env:"TRACEFOLD_MAX_REQUEST_BYTES,LANGFUSE_OTEL_INGESTION_MAX_BODY_BYTES" default:"${request_bytes}" help:"Largest request, before and after decompression."`
	MaxInFlightBytes size          `group:"Limits" env:"TRACEFOLD_MAX_IN_FLIGHT_BYTES" placeholder:"SIZE" help:"Bytes of the bodies of all requests under way. By default only --memory bounds them."`
	MaxNesting       int           `group:"Limits" env:"TRACEFOLD_MAX_NESTING" default:"${nesting}" help:"Levels of nesting in a JSON body. An OTLP attribute may have as many, and at most 100."`
	ReadTimeout      time.Duration `group:"Limits" env:"TRACEFOLD_READ_TIMEOUT" default:"${read_timeout}" help:"Time that a client has to send a request."`

	QueryTimeout   time.Duration `group:"Reads" env:"TRACEFOLD_QUERY_TIMEOUT" default:"${query_timeout}" help:"Time for one read."`
	QueryMemory    size          `group:"Reads" env:"TRACEFOLD_QUERY_MEMORY" default:"${query_memory}" help:"Memory that ClickHouse may use for one read."`
	MaxAnswerBytes size          `group:"Reads" env:"LANGFUSE_API_TRACE_OBSERVATIONS_SIZE_LIMIT_BYTES" default:"${answer_bytes}" help:"Most that one read may return."`

	WriteMode     string    `group:"What is stored" env:"LANGFUSE_MIGRATION_V4_WRITE_MODE" help:"legacy, dual or events_only. Unset, each protocol takes its own way to events_full."`
	OTelBehaviour string    `group:"What is stored" name:"otel-behaviour" env:"LANGFUSE_MIGRATION_V4_NATIVE_OTEL_BEHAVIOUR" help:"direct or dual_write."`
	AllowPreview  bool      `group:"What is stored" env:"LANGFUSE_MIGRATION_V4_ALLOW_PREVIEW_OPT_IN" default:"true" negatable:"" help:"Whether Langfuse's UI may read the events tables."`
	OrgCutoff     time.Time `group:"What is stored" env:"LANGFUSE_MIGRATION_V4_OTEL_DIRECT_WRITE_ORG_CREATED_CUTOFF" format:"2006-01-02" placeholder:"YYYY-MM-DD" help:"Write plain OTel directly for organisations created since then."`
	Sampling      string    `group:"What is stored" env:"LANGFUSE_INGESTION_PROCESSING_SAMPLED_PROJECTS" placeholder:"PROJECT:RATE,…" help:"Share of traces to keep, by project id."`

	CacheBytes          *size         `group:"Stages" env:"TRACEFOLD_CACHE_BYTES" placeholder:"SIZE" help:"State that a processor keeps in memory. By default 64 MiB, or less if --memory is small."`
	RootWait            time.Duration `group:"Stages" env:"TRACEFOLD_ROOT_WAIT" default:"${root_wait}" help:"Longest that spans wait for a root that is likely to bring their user or session. 0 for no wait, and at most 5m."`
	FlushBytes          *size         `group:"Stages" env:"TRACEFOLD_FLUSH_BYTES" placeholder:"SIZE" help:"A writer inserts once it has this many bytes. By default 64 MiB, or less if --memory is small."`
	FlushRows           *int          `group:"Stages" env:"TRACEFOLD_FLUSH_ROWS" placeholder:"ROWS" help:"A writer inserts once it has this many rows. By default 100,000, or fewer if --memory is small."`
	FlushInterval       time.Duration `group:"Stages" env:"TRACEFOLD_FLUSH_INTERVAL" default:"${flush_interval}" help:"Least time between a writer's inserts that are not full."`
	PropagationInterval time.Duration `group:"Stages" env:"TRACEFOLD_PROPAGATION_INTERVAL" default:"${propagation_interval}" help:"How long propagation gathers changes. Under a heavy stream it gathers up to three times as long."`
	RawRetention        period        `group:"Stages" env:"TRACEFOLD_RAW_RETENTION" default:"${retention}" help:"How long raw events and their pointers are kept."`
	EraseAfter          period        `group:"Stages" env:"TRACEFOLD_ERASE_AFTER" default:"${erase_after}" help:"How long deletions are gathered before their bytes are erased. At most 3d."`
	StuckMinutes        float64       `group:"Stages" env:"LANGFUSE_EVENT_PROPAGATION_STUCK_THRESHOLD_MINUTES" default:"${stuck_minutes}" help:"Age of a waiting event at which the health check calls the pipeline stuck."`

	Lanes          bool     `group:"Tenants" env:"TRACEFOLD_LANES" default:"true" negatable:"" help:"Move a tenant that floods the pipeline to the overflow lane."`
	SharedObjects  bool     `group:"Tenants" env:"TRACEFOLD_SHARED_OBJECTS" default:"true" negatable:"" help:"Let small requests of different projects share a raw object."`
	SecondaryBatch []string `group:"Tenants" env:"LANGFUSE_SECONDARY_INGESTION_QUEUE_ENABLED_PROJECT_IDS" placeholder:"PROJECT" help:"Project ids whose batch events always take the overflow lane."`
	SecondaryOTLP  []string `group:"Tenants" name:"secondary-otlp" env:"LANGFUSE_SECONDARY_OTEL_INGESTION_QUEUE_ENABLED_PROJECT_IDS" placeholder:"PROJECT" help:"Project ids whose spans always take the overflow lane."`

	KeyGrace time.Duration `group:"Beside Langfuse" env:"TRACEFOLD_KEY_GRACE" default:"${key_grace}" help:"How long known keys work while its Postgres is unavailable."`

	Feed    feedFlags    `embed:"" group:"The feed"`
	TLS     tlsFlags     `embed:"" prefix:"tls-" group:"TLS"`
	Masking maskingFlags `embed:"" group:"Masking"`
	Media   mediaFlags   `embed:"" group:"Media and large fields"`
}

// run checks the flags, sets up tracing, and calls the function that runs the process.
func (f *pipelineFlags) run(
	ctx context.Context, log *slog.Logger, cloud objstore.Cloud, process func(node.Config) error,
) error {
	config, err := f.config(log, cloud)
	if err != nil {
		return err
	}
	stopTracing, err := telemetry.StartExporter(ctx, f.TraceTo, version, log)
	if err != nil {
		return err
	}
	defer stopTracing()
	return process(config)
}

// config fails with every setting that is wrong.
func (f *pipelineFlags) config(log *slog.Logger, cloud objstore.Cloud) (node.Config, error) {
	flush := stage.Tuning{Bytes: orZero(f.FlushBytes), Items: orZero(f.FlushRows), Interval: f.FlushInterval}
	config := node.Config{
		Version:    version,
		Log:        log,
		GRPCListen: f.GRPCListen,
		Memory:     int(f.Memory),
		Limits: api.Limits{
			RequestBytes:  int(f.MaxRequestBytes),
			InFlightBytes: int(f.MaxInFlightBytes),
			Nesting:       f.MaxNesting,
			ReadTimeout:   f.ReadTimeout,
		},
		ReadLimits: query.Limits{
			Timeout: f.QueryTimeout, MemoryBytes: int(f.QueryMemory), AnswerBytes: int(f.MaxAnswerBytes),
		},
		Writes: writemode.Settings{
			Mode: f.WriteMode, OTelBehaviour: f.OTelBehaviour, AllowPreview: f.AllowPreview, OrgCutoff: f.OrgCutoff,
		},
		Lanes: lanes.Config{
			Manual: !f.Lanes, SecondaryBatch: trimmed(f.SecondaryBatch), SecondaryOTLP: trimmed(f.SecondaryOTLP),
		},
		ObjectsApart:        !f.SharedObjects,
		RootWait:            f.RootWait,
		CacheBytes:          orZero(f.CacheBytes),
		Flush:               flush,
		PropagationInterval: f.PropagationInterval,
		RawRetention:        f.RawRetention.Duration,
		EraseAfter:          f.EraseAfter.Duration,
		StuckAfter:          time.Duration(f.StuckMinutes * float64(time.Minute)),
		KeyGrace:            f.KeyGrace,
	}
	var samplingErr, callbackErr, rulesErr, mediaErr, tlsErr, feedErr error
	config.Feed, feedErr = f.Feed.config()
	config.TLS, tlsErr = f.TLS.load()
	config.Sampling, samplingErr = sampling.Parse(f.Sampling)
	config.MaskCallback, callbackErr = f.Masking.callback()
	config.MaskRules, rulesErr = f.Masking.rules()
	config.Cloud = cloud
	config.Media, mediaErr = f.Media.config(cloud)
	return config, errors.Join(config.Limits.Validate(), config.Writes.Validate(), f.checkRanges(),
		samplingErr, callbackErr, rulesErr, mediaErr, tlsErr, feedErr)
}

// orZero returns the value of a flag, or 0 if it is not given.
func orZero[T ~int](flag *T) int {
	if flag == nil {
		return 0
	}
	return int(*flag)
}

func (f *pipelineFlags) checkRanges() error {
	isPositive := map[string]bool{
		"cache-bytes":          f.CacheBytes == nil || *f.CacheBytes > 0,
		"flush-bytes":          f.FlushBytes == nil || *f.FlushBytes > 0,
		"flush-rows":           f.FlushRows == nil || *f.FlushRows > 0,
		"flush-interval":       f.FlushInterval > 0,
		"propagation-interval": f.PropagationInterval > 0,
		"raw-retention":        f.RawRetention.Duration > 0,
		"erase-after":          f.EraseAfter.Duration > 0,
		"stuck-minutes":        f.StuckMinutes > 0,
		"query-timeout":        f.QueryTimeout > 0,
		"query-memory":         f.QueryMemory > 0,
		"max-answer-bytes":     f.MaxAnswerBytes > 0,
	}
	var errs []error
	if f.Memory != 0 && f.Memory < node.LeastMemory {
		errs = append(errs, fmt.Errorf("--memory must be at least %v", size(node.LeastMemory)))
	}
	if f.RootWait < 0 || f.RootWait > catalog.MaxRootWait {
		errs = append(errs, fmt.Errorf("--root-wait must be from 0 to %v", catalog.MaxRootWait))
	}
	for _, name := range slices.Sorted(maps.Keys(isPositive)) {
		if !isPositive[name] {
			errs = append(errs, fmt.Errorf("--%s must be above zero", name))
		}
	}
	if f.EraseAfter.Duration > purge.MaxEraseAfter {
		tooLate := errors.New("--erase-after must be at most 3d, so that deleted bytes are gone within seven days")
		errs = append(errs, tooLate)
	}
	return errors.Join(errs...)
}
