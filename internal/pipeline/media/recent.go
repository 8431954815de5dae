package media

import (
	"sync"
	"time"
)

const (
	// rememberFor is far shorter than any retention, which goes by the time of a medium's last link.
	rememberFor = time.Minute
	// maxRemembered bounds the memory, whatever the rate of media.
	maxRemembered = 50_000
)

// recentLinks remembers which media this process has lately linked to which traces. Each model call of an agent repeats
// the conversation with its images, and a link costs two writes.
type recentLinks struct {
	mu    sync.Mutex
	links map[linkKey]bool
	// since is when links was last emptied.
	since time.Time
}

// linkKey is of a fixed size, however long the trace's id is.
type linkKey struct {
	projectID, owner string
	hash             Hash
}

func (r *recentLinks) has(link Link, hash Hash) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.since) < rememberFor && r.links[linkKey{link.ProjectID, link.owner(), hash}]
}

func (r *recentLinks) add(link Link, hash Hash) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) >= rememberFor || len(r.links) == maxRemembered {
		r.links = map[linkKey]bool{}
		r.since = time.Now()
	}
	r.links[linkKey{link.ProjectID, link.owner(), hash}] = true
}
