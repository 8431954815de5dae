package catalog

// Replay is the progress of one replay.
type Replay struct {
	ID string `json:"id"`
}
