package environment

import (
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

func TestNormalize(t *testing.T) {
	text := jsonv.NewString
	for _, c := range []struct {
		in       jsonv.Value
		want     string
		adjusted bool
	}{
		{text("Staging_EU-2"), "staging_eu-2", false},
		{text("LangFuse_langfuselangfuse-canary"), "canary", false},
		{text("langfuse--canary"), "-canary", false},
		{text("my-langfuse"), "my-langfuse", false},
		{text(strings.Repeat("q", 40) + "!!"), strings.Repeat("q", 40), false},
		{text("default"), Default, false},
		{text(""), Default, false},
		{jsonv.NewNull(), Default, false},
		{jsonv.Value{}, Default, false},
		{text("langfuse_"), Default, true},
		{text("us.east"), Default, true},
		{text("préprod"), Default, true},
		{jsonv.NewBool(true), Default, true},
	} {
		var adj row.Adjustments
		if got := Normalize(c.in, &adj); got != c.want || (adj == row.EnvironmentDefaulted) != c.adjusted {
			t.Errorf("Normalize(%s) = %q with adjustments %b, want %q, adjusted %v", c.in.JSON(), got, adj, c.want,
				c.adjusted)
		}
	}
}
