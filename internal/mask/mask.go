// Package mask removes sensitive data before anything is stored.
package mask

// Masker applies the rules and the callback.
type Masker struct{}
