//go:build !linux

package engine

// confine needs Landlock, which only Linux has.
func confine(string, string) error { return nil }
