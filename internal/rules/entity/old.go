package entity

import "github.com/tracefold/tracefold/internal/base/row"

// Place is going away: use the keys of package row.
type Place struct {
	ProjectID string   `col:"project_id"`
	ID        string   `col:"id"`
	Label     string   `col:"label"`
	Time      row.Time `col:"time"`
}
