//go:build !(linux && amd64)

package engine

// writesGuarded is true only for Linux on x86-64. Elsewhere watchWrites limits the harm of a failed write.
const writesGuarded = false

func guardWrites(string, uintptr, string) error { return nil }
