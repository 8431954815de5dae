// Package chunk cuts work into pieces of a bounded weight.
package chunk

import "iter"

// ByWeight yields consecutive chunks of items. A chunk ends with the item that brings its weight to limit or beyond.
func ByWeight[T any](items []T, limit int, weigh func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for start, end := 0, 0; start < len(items); start = end {
			for weight := 0; end < len(items) && weight < limit; end++ {
				weight += weigh(items[end])
			}
			if !yield(items[start:end]) {
				return
			}
		}
	}
}
