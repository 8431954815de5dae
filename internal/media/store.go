// Package media stores images, audio and fields that are too large for a row.
package media

// Store holds media by project and content.
type Store struct{}
