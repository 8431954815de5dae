package deadletter

import (
	"context"
	"slices"
)

// A copy is stored before its letter is sent, so a crash between the two leaves one that no letter names.

// Copies returns the keys of the objects that open letters name.
func (q Queue) Copies(ctx context.Context) (map[string]bool, error) {
	var l ledger
	if err := l.read(ctx, q.Kafka, q.Client); err != nil {
		return nil, err
	}
	keys := map[string]bool{}
	for _, parts := range l.open {
		for _, part := range parts {
			keys[part.Record] = true
			for _, source := range part.Sources {
				keys[source.Object] = true
			}
		}
	}
	return keys, nil
}

// DeleteOrphans deletes those of the copies that no open letter names. None of them may be on its way to a letter.
func (q Queue) DeleteOrphans(ctx context.Context, copies []string) error {
	if len(copies) == 0 {
		return nil
	}
	named, err := q.Copies(ctx)
	if err != nil {
		return err
	}
	return q.Raw.Objects.Delete(ctx, slices.DeleteFunc(copies, func(key string) bool { return named[key] })...)
}
