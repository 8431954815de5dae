//go:build !quick

package jsonv

import (
	"errors"
	"strings"
	"testing"
)

func TestValuesAreLimited(t *testing.T) {
	pairs := "[" + strings.Repeat("["+strings.Repeat("0,", 998)+"0],", MaxValues/1000) + "0]"
	if _, err := Parse(pairs); !errors.Is(err, ErrTooMany) {
		t.Errorf("past the limit: %v", err)
	}
}
