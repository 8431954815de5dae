package media

import (
	"cmp"
	"context"
	"crypto/sha256"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const (
	// maxTokens bounds the work for one request, and how much tiny media can make it grow.
	maxTokens        = 10_000
	concurrentWrites = 16
)

// Extraction takes the media out of the spans of one request. Call Scan for each trace, then Save, then Apply.
type Extraction struct {
	store     *Store
	projectID string
	tokens    int
	media     map[Hash]*found
	traces    []*scanned
}

type found struct {
	contentType string
	data        []byte
	stored      bool
}

type scanned struct {
	trace *otlp.Trace
	// payload is the trace's, if all of its media get stored.
	payload []byte
	uses    map[Hash]*use
}

type use struct{ linked bool }

// Extraction returns nil if extraction is off, or if a quick look shows that no trace holds media.
func (s *Store) Extraction(projectID string, traces []otlp.Trace) *Extraction {
	for i := 0; s.config.Extract && i < len(traces); i++ {
		if mayHoldMedia(traces[i].Payload) {
			return &Extraction{store: s, projectID: projectID, media: map[Hash]*found{}}
		}
	}
	return nil
}

// Scan finds a trace's media, until ctx ends. It changes nothing, and sends no request.
func (e *Extraction) Scan(ctx context.Context, trace *otlp.Trace) {
	if ctx.Err() != nil {
		return
	}
	uses := map[Hash]*use{}
	payload := swap(func(contentType string, data []byte, source string) string {
		if e.tokens == maxTokens || int64(len(data)) > e.store.config.MaxBytes || ctx.Err() != nil {
			return ""
		}
		e.tokens++
		hash := Hash(sha256.Sum256(data))
		if e.media[hash] == nil {
			e.media[hash] = &found{contentType: strings.Clone(contentType), data: data}
		}
		uses[hash] = new(use)
		return token(contentType, hash.ID(), source)
	}).payload(trace.Payload)
	if payload != nil {
		e.traces = append(e.traces, &scanned{trace, payload, uses})
	}
}

// Save links and stores as much as it can before ctx ends, and returns the first error.
func (e *Extraction) Save(ctx context.Context) error {
	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	users := map[Hash][]*scanned{}
	for _, t := range e.traces {
		for hash := range t.uses {
			users[hash] = append(users[hash], t)
		}
	}
	// Bytes are stored after their first link, so that none is left behind that no trace leads to.
	for hash, traces := range users {
		writes.Go(func() error {
			if err := e.link(ctx, traces[0], hash); err != nil {
				return err
			}
			return e.save(ctx, hash, traces)
		})
	}
	for hash, traces := range users {
		for _, t := range traces[1:] {
			writes.Go(func() error { return e.link(ctx, t, hash) })
		}
	}
	return writes.Wait()
}

func (e *Extraction) link(ctx context.Context, t *scanned, hash Hash) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := e.store.link(ctx, Link{ProjectID: e.projectID, TraceID: t.trace.ID}, hash.ID())
	t.uses[hash].linked = err == nil
	return err
}

func (e *Extraction) save(ctx context.Context, hash Hash, traces []*scanned) error {
	s, id, medium := e.store, hash.ID(), e.media[hash]
	known, err := s.Find(ctx, e.projectID, id)
	if absent(err) {
		if err = s.config.Objects.Put(ctx, s.contentKey(e.projectID, id, medium.contentType), medium.data); err == nil {
			err = s.putJSON(ctx, s.recordsFolder(e.projectID, id)+verifiedRecord, record{hash.String(), medium.contentType})
		}
	}
	for i := 0; i < len(traces) && err == nil; i++ {
		link := Link{ProjectID: e.projectID, TraceID: traces[i].trace.ID, Field: "input"}
		err = s.register(ctx, Registration{Link: link, Hash: hash, ContentType: cmp.Or(known.ContentType, medium.contentType), Size: len(medium.data)})
	}
	medium.stored = err == nil
	return err
}

// Apply puts tokens in the traces' payloads, for those media that are both stored and linked.
func (e *Extraction) Apply() {
	for _, t := range e.traces {
		saved := func(hash Hash) bool { return t.uses[hash] != nil && t.uses[hash].linked && e.media[hash].stored }
		count := 0
		for hash := range t.uses {
			if saved(hash) {
				count++
			}
		}
		if count == 0 {
			continue
		}
		if count < len(t.uses) {
			tokens := 0
			t.payload = swap(func(contentType string, data []byte, source string) string {
				if hash := Hash(sha256.Sum256(data)); saved(hash) && tokens < maxTokens {
					tokens++
					return token(contentType, hash.ID(), source)
				}
				return ""
			}).payload(t.trace.Payload)
		}
		if t.payload != nil {
			t.trace.Payload = t.payload
		}
	}
}
