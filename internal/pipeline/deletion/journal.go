package deletion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const (
	// area is the folder of the bucket that holds all deletions.
	area = "deletions"
	// pageSize is how many requests are read at once.
	pageSize = 16
)

// ErrNotFound means that a project has no request with the given id.
var ErrNotFound = errors.New("there is no such deletion")

// Folder is how far a request has come. It moves through the folders in the order below, and is written to the next
// before it leaves the last, so a reader that looks in that order cannot miss it.
type Folder string

// The folders of the journal.
const (
	// Inbox holds what purge has not taken in yet. It is the only folder that is polled.
	Inbox Folder = "new"
	// Open holds what is being deleted and erased.
	Open Folder = "open"
	// Done holds what is erased, for good, and with digests in place of ids.
	Done Folder = "done"
)

var folders = []Folder{Inbox, Open, Done}

// Journal is the requests in the bucket, one object each. It is the only lasting record of what is deleted.
type Journal struct{ store raw.Store }

// Journal returns the requests of the installation.
func (s *Service) Journal() Journal { return Journal{s.Raw} }

func (j Journal) prefix(folder Folder) string { return j.store.Folder(area) + string(folder) + "/" }

func (j Journal) key(folder Folder, projectID, id string) string {
	return j.prefix(folder) + projectID + "/" + id
}

// Put writes a request to a folder.
func (j Journal) Put(ctx context.Context, folder Folder, request *Request) error {
	return j.store.Objects.Put(ctx, j.key(folder, request.ProjectID, request.ID), requestCodec.Append(nil, request))
}

// Get reads a request from a folder, or returns ErrNotFound.
func (j Journal) Get(ctx context.Context, folder Folder, projectID, id string) (*Request, error) {
	return j.read(ctx, j.key(folder, projectID, id))
}

func (j Journal) read(ctx context.Context, key string) (*Request, error) {
	data, err := j.store.Objects.Get(ctx, key, 0, -1)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	request := new(Request)
	if err := requestCodec.Decode(data, request); err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	return request, nil
}

// Find returns a project's request wherever it is, or ErrNotFound. The id may be any text.
func (j Journal) Find(ctx context.Context, projectID, id string) (*Request, error) {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return nil, ErrNotFound
	}
	for _, folder := range folders {
		request, err := j.Get(ctx, folder, projectID, parsed.String())
		if !errors.Is(err, ErrNotFound) {
			return request, err
		}
	}
	return nil, ErrNotFound
}

// EachPage calls f with all requests of a folder, a few at a time, sorted by project and then by age.
// An object that cannot be decoded does not stop the others: it is skipped, and its error is among the unreadable.
func (j Journal) EachPage(
	ctx context.Context, folder Folder, f func([]*Request) error,
) (unreadable []error, err error) {
	var keys []string
	flush := func() error {
		page, damaged, err := j.readAll(ctx, keys)
		keys = nil
		unreadable = append(unreadable, damaged...)
		if err != nil || len(page) == 0 {
			return err
		}
		return f(page)
	}
	for key, err := range j.store.Objects.List(ctx, j.prefix(folder)) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
		if len(keys) < pageSize {
			continue
		}
		if err := flush(); err != nil {
			return nil, err
		}
	}
	err = flush()
	return unreadable, err
}

// readAll reads requests concurrently. It skips those that have moved on since they were listed.
func (j Journal) readAll(ctx context.Context, keys []string) (page []*Request, unreadable []error, err error) {
	read := make([]*Request, len(keys))
	errs := make([]error, len(keys))
	var reads sync.WaitGroup
	for i, key := range keys {
		reads.Go(func() { read[i], errs[i] = j.read(ctx, key) })
	}
	reads.Wait()
	for i, err := range errs {
		switch {
		case err == nil:
			page = append(page, read[i])
		case errors.Is(err, avro.ErrCorrupt), errors.Is(err, avro.ErrUnknownSchema):
			unreadable = append(unreadable, err)
		case !errors.Is(err, ErrNotFound):
			return nil, nil, err
		}
	}
	return page, unreadable, nil
}

// Remove takes a request out of a folder. The caller has put it in the next folder first.
func (j Journal) Remove(ctx context.Context, folder Folder, request *Request) error {
	return j.store.Objects.Delete(ctx, j.key(folder, request.ProjectID, request.ID))
}

// Close moves an erased request to those that are done, without its ids.
func (j Journal) Close(ctx context.Context, request *Request) error {
	if !request.Repeat {
		kept := *request
		kept.Targets = slices.Clone(request.Targets)
		for i := range kept.Targets {
			kept.Targets[i].ID = ""
		}
		if err := j.Put(ctx, Done, &kept); err != nil {
			return err
		}
	}
	return j.Remove(ctx, Open, request)
}
