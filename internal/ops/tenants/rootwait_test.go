package tenants

import (
	"errors"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

func TestARootWaitIsReadAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"10s": 10 * time.Second, "1.5 S": 1500 * time.Millisecond, "5m": 5 * time.Minute,
		"None": catalog.NoRootWait, "0": catalog.NoRootWait, "0s": catalog.NoRootWait, "DEFAULT": 0,
	} {
		if got, err := parseRootWait(text); got != want || err != nil {
			t.Errorf("%q is read as %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "10", "-1s", "6m", "soon"} {
		if _, err := parseRootWait(text); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}
