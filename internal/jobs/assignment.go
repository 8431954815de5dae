package jobs

import (
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/internal/base/role"
)

// Settings are those of a process's settings that change what the jobs do. They hold no secret.
type Settings struct {
	RawRetention string `json:"rawRetention"`
	EraseAfter   string `json:"eraseAfter"`
	// MediaBucket is the bucket and the prefix in which a deletion looks for media.
	MediaBucket      string `json:"mediaBucket"`
	WriteMode        string `json:"writeMode"`
	HasEncryptionKey bool   `json:"hasEncryptionKey"`
}

// Process is a live process of the installation.
type Process struct {
	Name  string
	Roles []string
	// Settings are nil if the process is of a version that does not report them.
	Settings *Settings
}

func (p Process) has(name string) bool { return slices.Contains(p.Roles, name) }

// Assignment says which processes may run the jobs.
type Assignment struct {
	// Candidates are the processes in the role jobs that may lead.
	Candidates []string `json:"candidates"`
	// Excluded says, for each other process in that role, why it may not.
	Excluded []string `json:"excluded"`
}

// NeedsStandIns reports whether no process in the role jobs can lead. The processors then hold the election, and the
// owner of propagation's first partition runs the exports, because only that role may have their encryption key.
// So an installation that names no role jobs loses no job.
func (a Assignment) NeedsStandIns() bool { return len(a.Candidates) == 0 }

// Assign makes a process in the role jobs a candidate only if it would do what the stand-ins would do. Otherwise a
// process that was started without --raw-retention could delete events that the processors were told to keep.
func Assign(live []Process) Assignment {
	assignment := Assignment{Candidates: []string{}, Excluded: []string{}}
	for _, process := range live {
		if !process.has(role.Jobs) || process.Settings == nil {
			continue
		}
		reason := whyExcluded(*process.Settings, live)
		if reason == "" {
			assignment.Candidates = append(assignment.Candidates, process.Name)
		} else {
			assignment.Excluded = append(assignment.Excluded, fmt.Sprintf("%s runs no jobs: %s", process.Name, reason))
		}
	}
	return assignment
}

// whyExcluded returns "" if a process with these settings may lead.
func whyExcluded(own Settings, live []Process) string {
	if !slices.ContainsFunc(live, func(p Process) bool { return p.has(role.Processor) }) {
		return "no processor runs that its settings could be compared with"
	}
	for _, other := range live {
		isProcessor := other.has(role.Processor)
		isPropagation := other.has(role.Propagation)
		if !isProcessor && !isPropagation {
			continue
		}
		theirs := other.Settings
		switch {
		case theirs == nil:
			return other.Name + " is of an older version, which runs the jobs itself"
		case isProcessor && own.RawRetention != theirs.RawRetention:
			return differs("--raw-retention", own.RawRetention, other.Name, theirs.RawRetention)
		case isProcessor && own.EraseAfter != theirs.EraseAfter:
			return differs("--erase-after", own.EraseAfter, other.Name, theirs.EraseAfter)
		case isProcessor && own.MediaBucket != theirs.MediaBucket:
			return differs("media bucket", own.MediaBucket, other.Name, theirs.MediaBucket)
		case own.WriteMode != theirs.WriteMode:
			return differs("--write-mode", own.WriteMode, other.Name, theirs.WriteMode)
		case isPropagation && theirs.HasEncryptionKey && !own.HasEncryptionKey:
			return "it lacks the ENCRYPTION_KEY that " + other.Name + " has"
		}
	}
	return ""
}

func differs(setting, own, otherName, theirs string) string {
	return fmt.Sprintf("its %s is %q, but that of %s is %q", setting, own, otherName, theirs)
}
