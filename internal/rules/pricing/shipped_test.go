//go:build !quick

package pricing

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/pricing/tokens"
)

func TestShippedFile(t *testing.T) {
	models := list(t, shippedFile)
	if !strings.HasSuffix(shippedFile, string(FormatList(models))) {
		t.Error("the file is not as FormatList writes it")
	}
	for _, m := range models {
		if c := compile(&m); c.pattern == nil || c.fallback == nil || (m.Tokenizer != "") != (c.counter != nil) {
			t.Errorf("%s does not compile in full", m.Name)
		}
		config := jsonv.NewString(string(m.TokenizerConfig)).Parsed()
		if m.Tokenizer != "" && tokens.UsesO200k(m.Name) != tokens.UsesO200k(config.Get("tokenizerModel").Str()) {
			t.Errorf("%s has the wrong encoding", m.Name)
		}
		var stored Model
		data, _ := json.Marshal(m)
		if err := json.Unmarshal(data, &stored); err != nil || !reflect.DeepEqual(stored, m) {
			t.Errorf("%s changes when it is stored: %v", m.Name, err)
		}
	}
}
