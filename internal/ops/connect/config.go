package connect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// The keys of a connector's config that can be changed while it runs.
const (
	KeyBytes    = "batch.bytes"
	KeyRows     = "batch.rows"
	KeyInterval = "batch.interval.ms"
)

// setting is a live key. Its value is 0 while the process's own setting holds.
type setting struct {
	key, about  string
	least, most int
	get         func(stage.Tuning) int
	set         func(*stage.Tuning, int)
}

var settings = []setting{
	{
		KeyBytes, "A batch goes at once when it has this many bytes.", 64 << 10, 256 << 20,
		func(t stage.Tuning) int { return t.Bytes }, func(t *stage.Tuning, n int) { t.Bytes = n },
	},
	{
		KeyRows, "A batch goes at once when it has this many pointers, rows or notices.", 1, 1_000_000,
		func(t stage.Tuning) int { return t.Items }, func(t *stage.Tuning, n int) { t.Items = n },
	},
	{
		KeyInterval, "Milliseconds between batches that are not full.", 1, 600_000,
		func(t stage.Tuning) int { return int(t.Interval.Milliseconds()) },
		func(t *stage.Tuning, n int) { t.Interval = time.Duration(n) * time.Millisecond },
	},
}

func (s setting) parse(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < s.least || n > s.most {
		return 0, fmt.Errorf("%s must be a whole number from %d to %d, not %q", s.key, s.least, s.most, text)
	}
	return n, nil
}

func classOf(name string) string {
	switch name {
	case kafka.Processor:
		return "tracefold.ProcessorConnector"
	case kafka.Propagation:
		return "tracefold.PropagationConnector"
	case kafka.Evaluators:
		return "tracefold.EvaluatorsConnector"
	case kafka.Feed:
		return "tracefold.FeedConnector"
	default:
		return "tracefold.WriterConnector"
	}
}

func fixedConfig(connector kafka.Stage) map[string]string {
	return map[string]string{
		"name":                       connector.Name,
		"connector.class":            classOf(connector.Name),
		"topics":                     strings.Join(topicsOf(connector), ","),
		"consumer.override.group.id": connector.Group,
	}
}

// Info is a connector's config and the ids of its tasks.
type Info struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
	Tasks  []TaskID          `json:"tasks"`
	Type   string            `json:"type"`
}

// TaskID names a task.
type TaskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

// Info returns a connector's config. A live key that no operator has set shows what the first task runs with,
// and is absent while there is no task.
func (s *Service) Info(ctx context.Context, name string) (Info, error) {
	connector, err := s.current(ctx, name)
	if err != nil {
		return Info{}, err
	}
	members, err := s.tracker.Members(ctx, name)
	info := Info{Name: name, Tasks: []TaskID{}, Type: connectorType, Config: fixedConfig(connector)}
	for id := range members {
		info.Tasks = append(info.Tasks, TaskID{name, id})
	}
	wanted := Control(s.tracker.Catalog, name, "").Tuning
	var running stage.Tuning
	if len(members) > 0 {
		running = members[0].Tuning
	}
	for _, live := range settings {
		if value := cmp.Or(live.get(wanted), live.get(running)); value != 0 {
			info.Config[live.key] = strconv.Itoa(value)
		}
	}
	return info, err
}

// Configure sets live keys, all or none. A nil value gives a key back to each process's own setting.
// Any other key may be named only with the value that it has.
func (s *Service) Configure(ctx context.Context, name string, changes map[string]*string) (Info, error) {
	info, err := s.Info(ctx, name)
	if err != nil {
		return info, err
	}
	entries := map[string]catalog.Connector{}
	var details []any
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		tuning, err := check(info.Config, key, changes[key])
		if err != nil {
			return info, refuse(http.StatusBadRequest, "The config of %s is invalid: %v.", name, err)
		}
		if before, _ := s.tracker.Catalog.Connectors.Get(settingID(name, key)); before.Tuning != tuning {
			entries[settingID(name, key)] = catalog.Connector{Tuning: tuning}
			details = append(details, key, *cmp.Or(changes[key], new("default")))
		}
	}
	if len(entries) == 0 {
		return info, nil
	}
	if err := s.tracker.Catalog.Connectors.PutAll(ctx, entries); err != nil {
		return info, err
	}
	telemetry.Audit(ctx, s.tracker.Log, "configure connector", append([]any{"connector", name}, details...)...)
	return s.Info(ctx, name)
}

// check returns the tuning that one key's new value stands for, which is zero for all but live keys.
func check(config map[string]string, key string, value *string) (tuning stage.Tuning, err error) {
	at := slices.IndexFunc(settings, func(s setting) bool { return s.key == key })
	fixed, known := config[key]
	switch {
	case at >= 0 && value != nil:
		n, err := settings[at].parse(*value)
		settings[at].set(&tuning, n)
		return tuning, err
	case at >= 0 || (known && value != nil && *value == fixed):
		return tuning, nil
	case known:
		return tuning, fmt.Errorf("%s is fixed at %q", key, fixed)
	default:
		return tuning, fmt.Errorf("there is no key %q; those that can be set are %s, %s and %s",
			key, KeyBytes, KeyRows, KeyInterval)
	}
}
