package connect

import (
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

func TestOnlyLiveKeysCanChange(t *testing.T) {
	config := map[string]string{"name": "processor"}
	for _, c := range []struct {
		key     string
		value   *string
		want    stage.Tuning
		refused bool
	}{
		{key: KeyInterval, value: new(" 250 "), want: stage.Tuning{Interval: 250 * time.Millisecond}},
		{key: KeyRows, value: new("1"), want: stage.Tuning{Items: 1}},
		{key: KeyBytes},
		{key: KeyBytes, value: new("1"), refused: true},
		{key: KeyRows, value: new("1.5"), refused: true},
		{key: "name", value: new("processor")},
		{key: "name", value: new("other"), refused: true},
		{key: "name", refused: true},
		{key: "tasks.max", value: new("2"), refused: true},
	} {
		got, err := check(config, c.key, c.value)
		if got != c.want || (err != nil) != c.refused {
			t.Errorf("%+v gives %+v and %v", c, got, err)
		}
	}
}
