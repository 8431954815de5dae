package sim

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// catalogTopic is one process's connection to the catalog's topic. Its follower is as far behind as it may be: it gets
// records only when the process asks where the topic ends.
type catalogTopic struct {
	log *partition
	// call runs a request to Kafka.
	call func(ctx context.Context, name string, write bool, apply func()) error

	// fetched has a value when visible has grown.
	fetched chan struct{}
	mu      sync.Mutex
	visible []*kgo.Record
}

// openCatalog gives the catalog a bucket of its own. Its snapshots matter only when Kafka loses records.
func openCatalog(ctx context.Context, topic *catalogTopic) (*catalog.Catalog, error) {
	topic.fetched = make(chan struct{}, 1)
	return catalog.OpenTopic(ctx, topic, raw.Store{Objects: new(objstore.Memory)}, silent)
}

func (p *process) catalogTopic() *catalogTopic {
	request := func(ctx context.Context, name string, write bool, apply func()) error {
		return p.call(ctx, &call{store: kafkaStore, name: name, write: write, apply: infallible(apply)})
	}
	return &catalogTopic{log: p.world.catalogLog, call: request}
}

func (t *catalogTopic) Name() string { return names.Catalog() }

func (t *catalogTopic) Start(context.Context) (int64, error) { return 0, nil }

func (t *catalogTopic) End(ctx context.Context) (int64, error) {
	var end int64
	err := t.call(ctx, "read the catalog", false, func() {
		end = t.log.end()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.visible = t.log.records
	})
	if err != nil {
		return 0, err
	}
	select {
	case t.fetched <- struct{}{}:
	default:
	}
	return end, nil
}

func (t *catalogTopic) Append(ctx context.Context, records []*kgo.Record) error {
	return t.call(ctx, "change the catalog", true, func() {
		for _, record := range records {
			t.log.append(record)
		}
	})
}

func (t *catalogTopic) Follow(ctx context.Context, offset int64, f func([]*kgo.Record) error) error {
	for {
		t.mu.Lock()
		records := t.visible[offset:]
		t.mu.Unlock()
		if len(records) > 0 {
			if err := f(records); err != nil {
				return err
			}
			offset += int64(len(records))
		}
		select {
		case <-t.fetched:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *catalogTopic) UntilRemade(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}

func (t *catalogTopic) Close() {}
