package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/testenv"
)

const (
	// A replay, a rewind and a repricing go back about this far, in seconds or in pointers of each partition.
	replaySeconds  = 30
	rewindPointers = 1000

	noGap = "There is no gap"
)

// command runs tracefold as an operator would: again, until it succeeds. It returns all that the last run printed.
func (r *round) command(ctx context.Context, args ...string) (output string, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		process := testenv.StartProcess(r.t, "tracefold "+args[0], testenv.Command(r.t, r.deployment.Env, args...))
		err := process.WaitUntil(ctx)
		output = process.Log()
		keepLog(r.logDir, args[0], "ran", output)
		if err != nil {
			return fmt.Errorf("tracefold %s: %w: %s", strings.Join(args, " "), err, output[max(0, len(output)-1000):])
		}
		return nil
	})
	return output, err
}

func (r *round) run(ctx context.Context, args ...string) error {
	_, err := r.command(ctx, args...)
	return err
}

// pause also deletes some of what is sent meanwhile, so that deletions meet held pointers.
func (r *round) pause(ctx context.Context, f *fault) error {
	project := pick(f.random, r.projects...).ID
	if err := r.run(ctx, "tenants", "pause", project); err != nil {
		return err
	}
	pace.Sleep(ctx, f.duration)
	if err := r.deleteOfEachKind(ctx, f); err != nil {
		return err
	}
	return r.run(ctx, "tenants", "resume", project)
}

// afterEdits has rows edited just before an action that writes them again, if the round is beside Langfuse.
func afterEdits(rewrite action) action {
	return func(r *round, ctx context.Context, f *fault) error {
		if err := r.edit(ctx, f); err != nil {
			return err
		}
		r.targets.release(f, operator, pauses)
		return rewrite(r, ctx, f)
	}
}

func (r *round) replay(ctx context.Context, f *fault) error {
	project := pick(f.random, r.projects...).ID
	return r.run(ctx, "replay", "--project", project, "--from", strconv.Itoa(replaySeconds)+"s", "--to", "now")
}

func (r *round) rewind(ctx context.Context, _ *fault) error {
	err := r.run(ctx, "offsets", "reset", "processor", "--shift-by=-"+strconv.Itoa(rewindPointers), "--execute")
	if err != nil {
		return err
	}
	// A run that lost Kafka half way has left the processor stopped, and the next run keeps it so.
	return r.run(ctx, "connectors", "resume", "processor")
}

// reprice finds the same prices, so it must change nothing that the checker compares.
func (r *round) reprice(ctx context.Context, _ *fault) error {
	from := r.load.story(r.load.releasedGroups() * groupStories).start
	to := from.Add(replaySeconds * time.Second)
	return r.run(ctx, "reprice", "--all", "--from", from.Format(time.RFC3339), "--to", to.Format(time.RFC3339))
}

// restoreWhileStopped follows docs/operate/backup.md.
func (r *round) restoreWhileStopped(ctx context.Context, f *fault) error {
	backup, err := r.backUp(ctx, f)
	if err != nil {
		return err
	}
	stop := func(n *node) error {
		n.stop()
		return nil
	}
	start := func(n *node) error { return n.start(ctx) }
	if err := errors.Join(r.eachStageNode(stop), r.restore(ctx, backup), r.run(ctx, "migrate")); err != nil {
		return err
	}
	if err := r.eachStageNode(start); err != nil {
		return err
	}
	return r.recover(ctx, f)
}

// restoreWhileRunning has ClickHouse go away and come back older, as when its disk is put back to a snapshot.
func (r *round) restoreWhileRunning(ctx context.Context, f *fault) error {
	backup, err := r.backUp(ctx, f)
	if err != nil {
		return err
	}
	r.proxies[clickHouseServer].Set(testenv.Unreachable)
	err = r.restore(ctx, backup)
	r.proxies[clickHouseServer].Set(testenv.NoFault)
	if err != nil {
		return err
	}
	// The stages go on for a while with what they remember of the rows that have gone.
	pace.Sleep(ctx, 3*time.Second)
	return r.recover(ctx, f)
}

func (r *round) eachStageNode(do func(*node) error) error {
	var group errgroup.Group
	for _, roles := range stageResidents() {
		group.Go(func() error { return do(r.nodes[roles]) })
	}
	return group.Wait()
}

// backUp makes a backup and returns its name, once there are events, deletions and flags that the backup lacks.
// No score is edited meanwhile, because docs/operate/backup.md says that such an edit does not come back.
func (r *round) backUp(ctx context.Context, f *fault) (name string, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		const applyPatches = " APPLY PATCHES SETTINGS mutations_sync = 2"
		err := r.exec(ctx, "ALTER TABLE "+eventsFull+applyPatches, "ALTER TABLE "+eventsCore+applyPatches)
		if err != nil {
			return err
		}
		name = strconv.FormatInt(time.Now().UnixMilli(), 10)
		return r.operatorDB.Exec(ctx, fmt.Sprintf("BACKUP DATABASE %s TO File('%s')", r.db.Database(), name))
	})
	if err != nil {
		return "", err
	}
	backedUp := time.Now()
	if err := errors.Join(r.deleteOfEachKind(ctx, f), r.editFlags(ctx, f)); err != nil {
		return "", err
	}
	return name, retry(ctx, func(ctx context.Context) error { return r.hasCheckpointAfter(ctx, backedUp) })
}

// hasCheckpointAfter fails until a restore to that moment would be noticed.
func (r *round) hasCheckpointAfter(ctx context.Context, moment time.Time) error {
	data, err := r.bucket.Get(ctx, r.folder("recovery")+"checkpoint.json", 0, -1)
	if err != nil {
		return err
	}
	// A checkpoint's sequence number is the time at which it was made, in microseconds.
	var checkpoint struct{ Sequence int64 }
	if err := json.Unmarshal(data, &checkpoint); err != nil {
		return err
	}
	if checkpoint.Sequence <= moment.UnixMicro() {
		return errors.New("no checkpoint has been made since the backup")
	}
	return nil
}

func (r *round) restore(ctx context.Context, backup string) error {
	database := r.db.Database()
	err := retry(ctx, func(ctx context.Context) error {
		if err := r.operatorDB.Exec(ctx, "DROP DATABASE IF EXISTS "+database+" SYNC"); err != nil {
			return err
		}
		return r.operatorDB.Exec(ctx, fmt.Sprintf("RESTORE DATABASE %s FROM File('%s')", database, backup))
	})
	if err != nil {
		return err
	}
	// A backup keeps what is deleted later, so the operator expires it.
	return os.RemoveAll(r.ClickHouse.BackupDir())
}

// wipeKafka replaces the broker by an empty one under the running nodes.
func (r *round) wipeKafka(ctx context.Context, f *fault) error {
	r.feed.stop()
	r.Kafka.Wipe()
	r.Kafka.Start()
	if err := errors.Join(r.run(ctx, "migrate"), r.followFeed()); err != nil {
		return err
	}
	return r.recover(ctx, f)
}

// recover fills all gaps. Other faults may strike any server or node meanwhile.
func (r *round) recover(ctx context.Context, f *fault) error {
	r.targets.release(f, operator)
	return retry(ctx, func(ctx context.Context) error {
		output, err := r.command(ctx, "recover")
		if err == nil && strings.Contains(output, "gaps are still open") {
			return errors.New("recover leaves gaps open")
		}
		return err
	})
}

// openGaps returns "" if no gap is open, and else what recover says of them. A gap that no loss explains is a false
// alarm. This must run after the tables are checked, because it fills the gaps that it finds.
func (r *round) openGaps(ctx context.Context) (string, error) {
	output, err := r.command(ctx, "recover")
	if strings.Contains(output, noGap) {
		return "", err
	}
	return output, err
}
