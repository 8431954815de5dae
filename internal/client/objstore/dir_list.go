package objstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
)

// List implements Store. It holds the names of one folder at each level in memory.
func (d *Dir) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		folder, start := path.Split(prefix)
		if folder != "" {
			if err := CheckKey(strings.TrimSuffix(folder, "/")); err != nil {
				yield("", err)
				return
			}
		}
		d.walk(ctx, folder, start, yield)
	}
}

// walk yields the keys below those entries of folder whose names begin with start, and reports whether to go on.
func (d *Dir) walk(ctx context.Context, folder, start string, yield func(string, error) bool) bool {
	entries, err := os.ReadDir(d.path(folder))
	if missing(err) {
		err = d.checkPresent()
	}
	if err := errors.Join(ctx.Err(), err); err != nil {
		yield("", fmt.Errorf("list %s: %w", folder, err))
		return false
	}
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if name[0] == '.' || !strings.HasPrefix(name, start) {
			continue
		}
		if entry.IsDir() {
			name += "/" // The slash takes part in the order: "a-b" comes before "a/b".
		}
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			if !d.walk(ctx, folder+name, "", yield) {
				return false
			}
		} else if !yield(folder+name, nil) {
			return false
		}
	}
	return true
}
