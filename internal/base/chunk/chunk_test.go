package chunk

import (
	"fmt"
	"slices"
	"testing"
)

func TestByWeight(t *testing.T) {
	for want, weights := range map[string][]int{
		"[]":              nil,
		"[[1 2]]":         {1, 2},
		"[[2 3] [1]]":     {2, 3, 1},
		"[[9] [4 4] [5]]": {9, 4, 4, 5},
		"[[0 0 5] [0]]":   {0, 0, 5, 0},
	} {
		chunks := slices.Collect(ByWeight(weights, 5, func(weight int) int { return weight }))
		if got := fmt.Sprint(chunks); got != want {
			t.Errorf("%v: got %s, want %s", weights, got, want)
		}
	}
}
