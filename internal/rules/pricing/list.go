package pricing

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/pricing/tokens"
)

// maxListBytes is some five times the size of LiteLLM's list, the longest.
const maxListBytes = 32 << 20

// ListText returns the text of a price list, and whether it is JSON.
func ListText(data []byte) (text string, isJSON bool, err error) {
	if len(data) > maxListBytes {
		return "", false, fmt.Errorf("the list is larger than %d MB", maxListBytes>>20)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		return "", false, errors.New("the list is not UTF-8 text")
	}
	text = string(data)
	start := strings.TrimSpace(text)
	return text, strings.HasPrefix(start, "[") || strings.HasPrefix(start, "{"), nil
}

// ParseList reads a price file, or Langfuse's default-model-prices.json. An error names the line or the field.
func ParseList(data []byte) ([]Model, error) {
	text, isJSON, err := ListText(data)
	if err != nil {
		return nil, err
	}
	parse := parseFile
	if isJSON {
		parse = parseLangfuse
	}
	ids := map[string]bool{}
	models, err := parse(text, func(m *Model) error {
		if ids[m.ID] {
			return errors.New("id: an earlier model has the same; give each an id of its own")
		}
		ids[m.ID] = true
		return m.Finish()
	})
	if err == nil && len(models) == 0 {
		err = errors.New("the list has no models")
	}
	return models, err
}

func parseLangfuse(text string, check func(*Model) error) ([]Model, error) {
	list, err := jsonv.Parse(text)
	if err != nil {
		return nil, err
	}
	if list.Kind() != jsonv.Array {
		return nil, errors.New("JSON must be an array of Langfuse's models, or the list of LiteLLM or genai-prices")
	}
	var models []Model
	for i, item := range list.Items() {
		f := fields{item, "", &err}
		m := f.model()
		m.ID = f.text("id")
		m.CreatedAt = f.time("createdAt")
		m.UpdatedAt = f.time("updatedAt")
		if m.ID == "" {
			f.fail("id", "is required")
		}
		m.correctTokenizer(item.Get("tokenizerConfig"))
		if err == nil {
			err = check(&m)
		}
		if err != nil {
			return nil, fmt.Errorf("model %d (%.100q): %w", i+1, m.Name, err)
		}
		models = append(models, m)
	}
	return models, nil
}

// correctTokenizer corrects a mistake in Langfuse's list. The list gives gpt-4.1 and later models the tokenizer of
// gpt-4, though they use the tokenizer of gpt-4o.
func (m *Model) correctTokenizer(config jsonv.Value) {
	if config.Get("tokenizerModel").Str() == "gpt-4" && tokens.UsesO200k(m.Name) {
		m.TokenizerConfig = config.With("tokenizerModel", jsonv.NewString("gpt-4o")).AppendJSON(nil)
	}
}

// ParseStored reads a model that Langfuse has accepted, in the form of its list and with a projectId. It applies none
// of the rules for new models. With an error, it also returns as much of the model as it could read.
func ParseStored(text string) (Model, error) {
	item, err := jsonv.Parse(text)
	f := fields{item, "", &err}
	m := f.model()
	m.ID = f.text("id")
	m.ProjectID = f.text("projectId")
	m.CreatedAt = f.time("createdAt")
	if m.ProjectID == "" {
		m.correctTokenizer(item.Get("tokenizerConfig"))
	}
	if err != nil {
		return m, fmt.Errorf("model %.100q (%s): %w", m.Name, m.ID, err)
	}
	return m, nil
}
