//go:build !(linux && amd64)

package engine

// guardWrites exists only for Linux on x86-64. Elsewhere the library ignores failed writes, which health then reports.
func guardWrites(string, uintptr, string) error { return nil }
