package api

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"golang.org/x/time/rate"
)

// The catalog keeps every entry, and every process holds all of them in memory. These limits are for one project.
const (
	// maxCatalogItems bounds the models, and also the score configs.
	maxCatalogItems    = 2000
	maxItemBytes       = 64 << 10
	hourlyCatalogBytes = 2 << 20
)

// isoTime is how replies write a time.
const isoTime = "2006-01-02T15:04:05.000Z"

// now is the time, as precise as replies give it.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

type syncer interface {
	// SyncProjects returns once this process's copy of the catalog has what any process had written before the call.
	SyncProjects() error
}

// getter reads a table of the catalog, in this process's copy.
type getter[T any] interface {
	Get(id string) (T, bool)
}

// table is a table of the catalog. A write is durable, and is in this process's copy, when it returns.
type table[T any] interface {
	getter[T]
	Where(match func(T) bool) []T
	Put(ctx context.Context, id string, item T) error
	Delete(ctx context.Context, id string) error
}

// find gets an item of the catalog, which another process may have added a moment ago.
func find[T any](catalog syncer, table getter[T], id string) (item T, found bool, err error) {
	if item, found := table.Get(id); found {
		return item, true, nil
	}
	err = catalog.SyncProjects()
	item, found = table.Get(id)
	return item, found, err
}

// writeLimiter limits what each project or organisation adds to the catalog.
type writeLimiter struct {
	// byOwner holds a *rate.Limiter for each one that has written.
	byOwner sync.Map
}

// take reports whether a write is within its owner's limit, and counts it if so.
func (l *writeLimiter) take(ownerID string, bytes, hourlyBytes int) bool {
	limiter, _ := l.byOwner.LoadOrStore(ownerID, rate.NewLimiter(rate.Limit(hourlyBytes)/3600, hourlyBytes))
	return limiter.(*rate.Limiter).AllowN(time.Now(), bytes)
}

// allow is take for a model or a score config.
func (l *writeLimiter) allow(projectID string, item any) error {
	entry, err := json.Marshal(item)
	if err != nil || len(entry) > maxItemBytes {
		return refuse(http.StatusRequestEntityTooLarge,
			"The model or score config is larger than the limit of %d bytes.", maxItemBytes)
	}
	if l.take(projectID, len(entry), hourlyCatalogBytes) {
		return nil
	}
	return refuse(http.StatusTooManyRequests,
		"The project has written its limit of %d bytes of models and score configs an hour.", hourlyCatalogBytes).
		retryIn(2 * time.Minute)
}

// replyPage answers with the page of items that the parameters page and limit name.
func replyPage[T any](c *call, items []T, present func(T) any) error {
	page, err := c.intParameter("page", 1, 1<<30)
	if err != nil {
		return err
	}
	limit, err := c.intParameter("limit", 50, 100)
	if err != nil {
		return err
	}
	data := []any{}
	for i := (page - 1) * limit; i < min(page*limit, len(items)); i++ {
		data = append(data, present(items[i]))
	}
	c.JSON(http.StatusOK, gin.H{"data": data, "meta": gin.H{
		"page": page, "limit": limit, "totalItems": len(items), "totalPages": (len(items) + limit - 1) / limit,
	}})
	return nil
}

func (c *call) intParameter(name string, fallback, most int) (int, error) {
	if c.Query(name) == "" {
		return fallback, nil
	}
	value, err := strconv.Atoi(c.Query(name))
	if err != nil || value < 1 || value > most {
		return 0, refuse(http.StatusBadRequest, "The parameter %s must be a whole number from 1 to %d.", name, most)
	}
	return value, nil
}
