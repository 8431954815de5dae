// Package media stores images, audio and fields that are too large for a row, by project and content.
//
// No object here is read, changed and written back, so processes need no lock.
package media

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/internal/client/objstore"
)

// Config says where media are kept, and what becomes one.
type Config struct {
	Objects objstore.Store
	// Prefix starts every key.
	Prefix string
	// OverflowBytes is the size above which a field overflows. Zero means HardFieldLimit.
	OverflowBytes int
	// Extract says whether the API takes media out of spans.
	Extract bool
	// MaxBytes bounds a medium that a client uploads or a span holds.
	MaxBytes int64

	// DownloadExpiry is how long a URL for reading lasts.
	DownloadExpiry time.Duration
	// SigningKey signs our own URLs. If it is empty, a key is kept with each project's media.
	SigningKey string
	// PublicURL starts our own URLs. If it is empty, each client gets the address that it used.
	PublicURL string
	// Registry is nil unless another program keeps a list of the media in the same bucket.
	Registry Registry
}

// Registry is another program's list of media.
type Registry interface {
	// Register adds a medium whose bytes are stored, with a link to it. It may be repeated.
	Register(context.Context, Registration) error
	// Release removes the traces' links to a medium, and then the medium if nothing else uses it.
	Release(ctx context.Context, projectID, id string, traceIDs []string) (unused bool, err error)
}

// Registration is a medium that we have made of an oversized field, or have extracted from a span.
type Registration struct {
	Link
	Hash             Hash
	Key, ContentType string
	Size             int
	Overflowed       bool
}

func (s *Store) register(ctx context.Context, r Registration) error {
	if s.config.Registry == nil {
		return nil
	}
	r.Key = s.contentKey(r.ProjectID, r.Hash.ID(), r.ContentType)
	return s.config.Registry.Register(ctx, r)
}

// Store holds media by project and content. It is safe for concurrent use.
type Store struct {
	config Config
	recent recentLinks
}

// New returns a store, and sends no request.
func New(config Config) *Store { return &Store{config: config} }

// Hash is the SHA-256 of a medium's bytes.
type Hash [sha256.Size]byte

const idLength = 22

// ID returns the media id, which SDKs work out for themselves in the same way.
func (h Hash) ID() string { return base64.URLEncoding.EncodeToString(h[:])[:idLength] }

// String returns the hash in standard base64.
func (h Hash) String() string { return base64.StdEncoding.EncodeToString(h[:]) }

// Link names a place that uses a medium: a field of a trace, of an observation or of a dataset's item.
type Link struct {
	ProjectID     string `json:"-"`
	TraceID       string `json:"traceId,omitempty"`
	ObservationID string `json:"observationId,omitempty"`
	Field         string `json:"field,omitempty"`
	DatasetID     string `json:"datasetId,omitempty"`
	DatasetItemID string `json:"datasetItemId,omitempty"`
}

// owner names the trace or item in a key. It is a hash, because ids are any text that a client likes.
func (l Link) owner() string {
	kind, id := "trace-", l.TraceID
	if l.DatasetItemID != "" {
		kind, id = "item-", l.DatasetItemID
	}
	sum := sha256.Sum256([]byte(id))
	return kind + hex.EncodeToString(sum[:16])
}

func (s *Store) folder(projectID string) string { return s.config.Prefix + projectID + "/" }

func (s *Store) contentKey(projectID, id, contentType string) string {
	return s.folder(projectID) + id + "." + extensions[contentType]
}

func (s *Store) recordsFolder(projectID, id string) string {
	return s.folder(projectID) + "records/" + id + "/"
}

// usesFolder lists the media that one trace or dataset item uses.
func (s *Store) usesFolder(projectID, owner string) string {
	return s.folder(projectID) + "uses/" + owner + "/"
}

// usedByFolder lists the traces and dataset items that use one medium.
func (s *Store) usedByFolder(projectID, id string) string {
	return s.folder(projectID) + "used-by/" + id + "/"
}

// link must come before any other write for a medium. It writes the owner's side first, so that whatever a crash
// leaves behind can be found from the trace.
func (s *Store) link(ctx context.Context, link Link, id string) error {
	content := Use{Link: link, LinkedAt: time.Now().UTC()}
	if err := s.putJSON(ctx, s.usesFolder(link.ProjectID, link.owner())+id, content); err != nil {
		return err
	}
	return s.putJSON(ctx, s.usedByFolder(link.ProjectID, id)+link.owner(), content)
}

// putFile stores a file's bytes, and then the record that vouches for them.
func (s *Store) putFile(ctx context.Context, projectID string, hash Hash, contentType string, data []byte,
	recordName string,
) error {
	if err := s.config.Objects.Put(ctx, s.contentKey(projectID, hash.ID(), contentType), data); err != nil {
		return err
	}
	return s.putJSON(ctx, s.recordsFolder(projectID, hash.ID())+recordName, record{hash.String(), contentType})
}

func (s *Store) putJSON(ctx context.Context, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode %s: %w", key, err)
	}
	return s.config.Objects.Put(ctx, key, data)
}
