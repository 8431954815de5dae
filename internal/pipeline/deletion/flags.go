package deletion

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A flag is an object that says how deletion concerns a project. It is written before its copy in the catalog, so
// what the bucket has and the catalog lacks has been lost there.
const (
	flagMarked    = "marked"    // The project has markers.
	flagDeleted   = "deleted"   // The project is deleted.
	flagRetention = "retention" // The object holds the days, or 0 for none.
)

const (
	// repairInterval is how often a running process compares the catalog with the bucket.
	repairInterval = time.Minute
	// repairTimeout bounds how long an unreachable bucket holds up a process that has compared the two before.
	repairTimeout = 5 * time.Second
)

type flag struct{ projectID, name string }

func sortedFlags[V any](flags map[flag]V) []flag {
	return slices.SortedFunc(maps.Keys(flags), func(a, b flag) int {
		return cmp.Or(cmp.Compare(a.projectID, b.projectID), cmp.Compare(a.name, b.name))
	})
}

func (s *Service) flagsFolder() string { return s.Raw.Folder(area) + "projects/" }

func (s *Service) putFlag(ctx context.Context, projectID, name, value string) error {
	return s.Raw.Objects.Put(ctx, s.flagsFolder()+projectID+"/"+name, []byte(value))
}

// flagMarked must come before a project's first marker, because lookups skip the projects without the flag.
func (s *Service) flagMarked(ctx context.Context, request *Request) error {
	if s.marked(request.ProjectID) || !slices.ContainsFunc(request.Targets, Target.hasMarker) {
		return nil
	}
	if err := s.putFlag(ctx, request.ProjectID, flagMarked, ""); err != nil {
		return err
	}
	return s.Catalog.Deletions.Marked.Put(ctx, request.ProjectID, true)
}

// Sync returns once Concerns and Expired know of every deletion that was acknowledged before the call, even if the
// catalog has lost it. A stage calls it for each batch, which costs one request to Kafka.
func (s *Service) Sync(ctx context.Context) error {
	if err := s.Catalog.Sync(ctx); err != nil {
		return err
	}
	if err := s.repairing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.repairing.Release(1)
	if s.repairedAt.IsZero() {
		if err := s.repairCatalog(ctx); err != nil {
			return err
		}
		if err := s.CatchUp(ctx); err != nil {
			return err
		}
		s.repairedAt = time.Now()
	}
	if time.Since(s.repairedAt) > repairInterval {
		ctx, cancel := context.WithTimeout(ctx, repairTimeout)
		defer cancel()
		// The catalog in memory loses nothing when Kafka does, so a failed repair can wait for the next interval.
		_ = s.repairCatalog(ctx)
		s.repairedAt = time.Now()
	}
	return nil
}

// repairCatalog gives the catalog the flags that it has lost, and the bucket the flags that an earlier release has set.
func (s *Service) repairCatalog(ctx context.Context) error {
	inBucket := map[flag]bool{}
	for key, err := range s.Raw.Objects.List(ctx, s.flagsFolder()) {
		if err != nil {
			return fmt.Errorf("list the projects that have deletions: %w", err)
		}
		projectID, name, _ := strings.Cut(strings.TrimPrefix(key, s.flagsFolder()), "/")
		inBucket[flag{projectID, name}] = true
	}
	if err := s.flagsToCatalog(ctx, inBucket); err != nil {
		return fmt.Errorf("restore deletions to the catalog: %w", err)
	}
	inCatalog := s.flagsInCatalog()
	for _, f := range sortedFlags(inCatalog) {
		if inBucket[f] {
			continue
		}
		if err := s.putFlag(ctx, f.projectID, f.name, inCatalog[f]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) flagsInCatalog() map[flag]string {
	flags := map[flag]string{}
	for _, projectID := range s.Catalog.Deletions.Marked.IDs() {
		flags[flag{projectID, flagMarked}] = ""
	}
	for _, projectID := range s.Catalog.Deletions.Projects.IDs() {
		flags[flag{projectID, flagDeleted}] = ""
	}
	// Beside Langfuse, retentions are in its Postgres.
	if s.Catalog.Attached() {
		return flags
	}
	for _, projectID := range s.Catalog.Deletions.Retention.IDs() {
		days, _ := s.Catalog.Deletions.Retention.Get(projectID)
		flags[flag{projectID, flagRetention}] = strconv.Itoa(days)
	}
	return flags
}

func (s *Service) flagsToCatalog(ctx context.Context, inBucket map[flag]bool) error {
	inCatalog := s.flagsInCatalog()
	marked := map[string]bool{}
	for _, f := range sortedFlags(inBucket) {
		if _, known := inCatalog[f]; known {
			continue
		}
		var err error
		switch {
		case f.name == flagMarked:
			marked[f.projectID] = true
		case f.name == flagDeleted:
			err = s.RemoveProject(ctx, f.projectID)
		case f.name == flagRetention && !s.Catalog.Attached() && !inBucket[flag{f.projectID, flagDeleted}]:
			err = s.restoreRetention(ctx, f.projectID)
		}
		if err != nil {
			return err
		}
	}
	if len(marked) == 0 {
		return nil
	}
	return s.Catalog.Deletions.Marked.PutAll(ctx, marked)
}

// restoreRetention reads the flag after the catalog was seen to lack it, so it cannot revive one that was just lifted.
func (s *Service) restoreRetention(ctx context.Context, projectID string) error {
	key := s.flagsFolder() + projectID + "/" + flagRetention
	text, err := s.Raw.Objects.Get(ctx, key, 0, -1)
	if err != nil {
		return err
	}
	days, err := strconv.Atoi(string(text))
	if err != nil {
		return fmt.Errorf("read %s: %w", key, err)
	}
	if days <= 0 {
		return nil
	}
	return s.Catalog.Deletions.Retention.Put(ctx, projectID, days)
}
