//go:build !quick

package node

import (
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

func TestUpHasAKeyAfterACrashInTheDeletionOfItsProject(t *testing.T) {
	ctx := t.Context()
	log := slog.New(slog.DiscardHandler)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	queue, err := broker.Start(t.TempDir(), "secret", log)
	must(err)
	defer queue.Close()
	cluster, err := openEmbeddedKafka(queue.Address(), queue.Dial, log)
	must(err)
	client, err := cluster.Client()
	must(err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, 1, 1, nil, cluster.Catalog())
	must(err)
	current, err := catalog.Open(ctx, cluster, raw.Store{Objects: new(objstore.Memory)}, log)
	must(err)
	defer current.Close()

	var state datadir.State
	must(ensureKey(ctx, current, &state))
	for _, keyIsGone := range []bool{true, false} {
		deleted := state.ProjectID
		must(current.Deletions.Projects.Put(ctx, deleted, time.Now()))
		if keyIsGone {
			must(current.DeleteKey(ctx, state.PublicKey))
		}
		must(ensureKey(ctx, current, &state))
		given := catalog.Credentials{Public: state.PublicKey, Secret: state.SecretKey}
		if _, project, err := current.Authenticate(ctx, given); err != nil || project.ID == deleted {
			t.Errorf("the key is of the project %q, and %q is deleted: %v", project.ID, deleted, err)
		}
	}
}
