package format

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
)

// A new field changes a value's fingerprint. Any other change would break consumers.
func TestTheSchemasAreThoseThatAreDocumented(t *testing.T) {
	page := string(must(os.ReadFile("../../docs/use/feed.md")))
	for schema, fingerprint := range map[string]uint64{
		spanKey.schema(): 0x67eaf14bb170e9d, spanValue.schema(): 0x3c332ee501c32045,
		scoreKey.schema(): 0x459c61cf6c479b33, scoreValue.schema(): 0x399fa7246a7fa01a,
	} {
		var described struct {
			Name   string
			Fields []struct{ Name string }
		}
		must(0, json.Unmarshal([]byte(schema), &described))
		if got := xxhash.Sum64String(schema); got != fingerprint {
			t.Errorf("%s has the fingerprint %#x, want %#x", described.Name, got, fingerprint)
		}
		_, section, _ := strings.Cut(page, "### "+strings.TrimSuffix(described.Name, "Key")+"s\n")
		section, _, _ = strings.Cut(section, "###")
		for _, f := range described.Fields {
			if !strings.Contains(section, "`"+f.Name+"`") {
				t.Errorf("the docs lack the field %s of %s", f.Name, described.Name)
			}
		}
	}
}
