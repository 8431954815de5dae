package console

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/tracefold/tracefold/internal/ops/replay"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func untilStopped(ctx context.Context, _ func(replay.Progress)) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func TestRunningJobsAreBoundedAndEndWithTheConsole(t *testing.T) {
	var all jobs
	start := func(id string) error { return all.start(t.Context(), job{ID: id}, untilStopped) }
	for i := range maxRunning {
		if err := start(fmt.Sprint(i)); err != nil {
			t.Fatal(err)
		}
		if start("0") == nil {
			t.Error("one job runs twice")
		}
	}
	if start("one more") == nil {
		t.Error("too many jobs run")
	}
	all.close()
	for _, j := range all.list() {
		if j.State != stopped {
			t.Errorf("the job %s is %s", j.ID, j.State)
		}
	}
	if start("late") == nil {
		t.Error("a job starts after the close")
	}
}

func TestOnlyTheLatestEndedJobsStayListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all jobs
		fail := func(context.Context, func(replay.Progress)) (string, error) { return "", errors.New("refused") }
		for i := range 2 * maxEnded {
			if err := all.start(t.Context(), job{ID: fmt.Sprint(i)}, fail); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		listed := all.list()
		newest := listed[0]
		if len(listed) != maxEnded || newest.ID != "39" || newest.State != failed || newest.Message != "refused" {
			t.Errorf("%d jobs are listed, and the first is %+v", len(listed), newest)
		}
	})
}
