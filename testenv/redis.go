package testenv

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	condaRedis    = "redis-server=8.8.0"
	redisPassword = "redis-test-secret"
	bullMQ        = "js-bullmq"
)

// RedisServer is a Redis that asks for a password and keeps nothing on disk.
type RedisServer struct {
	Addr   string
	Client *redis.Client
}

// Redis starts a server, and waits until it answers.
func Redis(t TB) *RedisServer {
	t.Helper()
	program := pinned(t, condaRedis, "bin/redis-server", "Redis (apt install redis-server, brew install redis)")
	port := FreePort(t)
	client := redis.NewClient(&redis.Options{Addr: Addr(port), Password: redisPassword})
	s := &RedisServer{Addr: Addr(port), Client: client}
	t.Cleanup(func() { _ = s.Client.Close() })
	cmd := exec.Command(program, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--requirepass", redisPassword,
		"--save", "", "--dir", t.TempDir())
	StartProcess(t, "redis", cmd).WaitReady(func() error { return s.Client.Ping(context.Background()).Err() })
	return s
}

// URL gives the server's address and password, with another address such as that of a Proxy.
func (s *RedisServer) URL(addr string) string { return "redis://:" + redisPassword + "@" + addr }

// BullJob is a job as BullMQ's worker has received it.
type BullJob struct {
	Queue, ID, Name string
	Attempts        int
	// Delay is the milliseconds from its creation until it began.
	Delay int
	Data  struct {
		ID, Name  string
		Timestamp time.Time
		Payload   map[string]any
	}
}

// BullWorker starts BullMQ's own worker on queues, and returns a function that lists the jobs done so far.
func (s *RedisServer) BullWorker(t TB, prefix string, queues ...string) (done func() []BullJob) {
	t.Helper()
	args := append([]string{filepath.Join(bullMQ, "main.mjs"), s.URL(s.Addr), prefix}, queues...)
	cmd := exec.Command("node", args...)
	cmd.Dir = stageClient(t, bullMQ)
	worker := StartProcess(t, "bullmq", cmd)
	return func() (jobs []BullJob) {
		for line := range strings.Lines(worker.Log()) {
			var job BullJob
			if json.Unmarshal([]byte(line), &job) == nil {
				jobs = append(jobs, job)
			}
		}
		return jobs
	}
}
