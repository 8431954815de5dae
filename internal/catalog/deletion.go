package catalog

import "time"

// Deletions says which projects deletion concerns. What was deleted in them is not here, where it would fill memory.
// Its tables are filed by project id.
type Deletions struct {
	// Marked holds each project that has ever had a trace, a score or a user deleted.
	Marked *Table[bool]
	// Retention holds the days for which a project's data is kept. One that is absent keeps it for ever.
	Retention *Table[int]
	// Projects holds when each deleted project was deleted.
	Projects *Table[time.Time]
}

func newDeletions(c *Catalog) Deletions {
	return Deletions{newTable[bool](c, "marked"), newTable[int](c, "retention"), newTable[time.Time](c, "deleted_project")}
}

// Retained returns the ids of the projects that have a retention.
func (d Deletions) Retained() (projectIDs []string) {
	d.Retention.catalog.mu.RLock()
	defer d.Retention.catalog.mu.RUnlock()
	for id := range d.Retention.items {
		projectIDs = append(projectIDs, id)
	}
	return projectIDs
}
