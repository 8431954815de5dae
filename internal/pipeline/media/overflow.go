package media

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/tracefold/tracefold/internal/base/nocopy"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

// HardFieldLimit is the most bytes that a field of a row may have, whatever the settings.
const HardFieldLimit = 32 << 20

const overflowType = "text/plain"

// FieldLimit returns the size in bytes above which a field must overflow.
func (s *Store) FieldLimit() int {
	return min(cmp.Or(s.config.OverflowBytes, HardFieldLimit), HardFieldLimit)
}

// Overflow stores text and returns the token that stands for it. It is durable on return, and may be repeated.
func (s *Store) Overflow(ctx context.Context, link Link, text string) (string, error) {
	data := nocopy.Bytes(text)
	hash := Hash(sha256.Sum256(data))
	if err := s.overflow(ctx, link, hash, data); err != nil {
		return "", fmt.Errorf("overflow a field: %w", err)
	}
	return token(overflowType, hash.ID(), sourceOverflow), nil
}

func (s *Store) overflow(ctx context.Context, link Link, hash Hash, data []byte) error {
	id := hash.ID()
	if err := s.link(ctx, link, id); err != nil {
		return err
	}
	_, err := s.config.Objects.Stat(ctx, s.recordsFolder(link.ProjectID, id)+overflowRecord)
	if err == nil {
		_, err = s.config.Objects.Stat(ctx, s.contentKey(link.ProjectID, id, overflowType))
	}
	if errors.Is(err, objstore.ErrNotFound) {
		err = s.putFile(ctx, link.ProjectID, hash, overflowType, data, overflowRecord)
	}
	if err != nil {
		return err
	}
	return s.register(ctx,
		Registration{Link: link, Hash: hash, ContentType: overflowType, Size: len(data), Overflowed: true})
}

// Inflate returns the text behind a value that is exactly one overflow token of the project. It returns any other
// value unchanged, and so a token whose text is gone or damaged. An error means that the store is unavailable.
func (s *Store) Inflate(ctx context.Context, projectID, value string) (string, error) {
	id, ok := overflowID(value)
	if !ok {
		return value, nil
	}
	// Get, unlike Stat, tells a missing object from a missing bucket.
	data, err := s.config.Objects.Get(ctx, s.recordsFolder(projectID, id)+overflowRecord, 0, -1)
	if err == nil {
		data, err = s.config.Objects.Get(ctx, s.contentKey(projectID, id, overflowType), 0, -1)
	}
	switch {
	case errors.Is(err, objstore.ErrNotFound):
		return value, nil
	case err != nil:
		return "", fmt.Errorf("read an overflowed field: %w", err)
	case Hash(sha256.Sum256(data)).ID() != id:
		return value, nil
	}
	return nocopy.String(data), nil
}

// Overflowed reports whether value has the form that Inflate looks up.
func Overflowed(value string) bool {
	_, ok := overflowID(value)
	return ok
}
