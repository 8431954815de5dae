// Package nocopy converts between strings and bytes without copying them. The hot path uses it on payloads, which are
// large and never change once they have been read.
package nocopy

import "unsafe"

// String returns a string that shares the memory of data. Nobody may change data while the string is in use.
func String(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Bytes returns a slice that shares the memory of text. Nobody may write to the slice.
func Bytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }
