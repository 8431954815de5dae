// Package bullmq adds jobs to the queues of BullMQ 5, which has no client for Go.
package bullmq

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed add.lua
var addSource string

var add = redis.NewScript(addSource)

// Queues are those of one application in one Redis.
type Queues struct {
	Redis redis.UniversalClient
	// Prefix is empty for BullMQ's own.
	Prefix string
}

// Queue is a queue's name, with the options that all its jobs have.
type Queue struct {
	Name           string
	Delay, Backoff time.Duration
	Attempts       int
	// KeepCompleted and KeepFailed are how many finished jobs stay in Redis.
	KeepCompleted, KeepFailed int
}

// Job is added once for as long as its queue has it. Its id must not be a number or hold a colon.
type Job struct {
	*Queue
	ID, Name string
	Data     any
}

// keyStart is that of a queue's keys. On a cluster it is Langfuse's hash tag, which puts them all on one node.
func (q Queues) keyStart(queue string) string {
	prefix := cmp.Or(q.Prefix, "bull")
	if _, clustered := q.Redis.(*redis.ClusterClient); clustered {
		prefix = "{" + strings.TrimPrefix(q.Prefix+":"+queue, ":") + "}"
	}
	return prefix + ":" + queue + ":"
}

// Add sends jobs in one pipeline. After an error any of them may have been added, and it can be repeated.
func (q Queues) Add(ctx context.Context, jobs []Job) error {
	if len(jobs) == 0 {
		return nil
	}
	if err := add.Load(ctx, q.Redis).Err(); err != nil {
		return err
	}
	_, err := q.Redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, job := range jobs {
			data, badData := json.Marshal(job.Data)
			options, badOptions := json.Marshal(map[string]any{
				"jobId": job.ID, "delay": job.Delay.Milliseconds(), "attempts": job.Attempts,
				"backoff":          map[string]any{"type": "exponential", "delay": job.Backoff.Milliseconds()},
				"removeOnComplete": job.KeepCompleted, "removeOnFail": job.KeepFailed,
			})
			if err := errors.Join(badData, badOptions); err != nil {
				return err
			}
			keys := []string{job.ID, "meta", "id", "wait", "paused", "delayed", "marker", "events"}
			for i := range keys {
				keys[i] = q.keyStart(job.Queue.Name) + keys[i]
			}
			add.EvalSha(ctx, pipe, keys, job.ID, job.Name, data, options, time.Now().UnixMilli(), job.Delay.Milliseconds())
		}
		return nil
	})
	return err
}
