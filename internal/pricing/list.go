package pricing

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tracefold/tracefold/internal/jsonv"
	"github.com/tracefold/tracefold/internal/tokens"
)

// maxListBytes is some eighty times the size of Langfuse's list.
const maxListBytes = 16 << 20

// ParseList reads a price file, or Langfuse's default-model-prices.json. An error names the model and the field.
func ParseList(data []byte) ([]Model, error) {
	if len(data) > maxListBytes {
		return nil, fmt.Errorf("the list is larger than %d MB", maxListBytes>>20)
	}
	if !utf8.Valid(data) {
		return nil, errors.New("the list is not UTF-8 text")
	}
	text, parse := strings.TrimPrefix(string(data), "\uFEFF"), parseFile
	if start := strings.TrimSpace(text); strings.HasPrefix(start, "[") || strings.HasPrefix(start, "{") {
		parse = parseLangfuse
	}
	models, err := parse(text)
	if err != nil {
		return nil, err
	}
	if len(models) == 0 {
		return nil, errors.New("the list has no models")
	}
	ids := map[string]bool{}
	for i := range models {
		m := &models[i]
		if err := m.finish(); err != nil {
			return nil, modelError(i, m, err)
		}
		if ids[m.ID] {
			return nil, modelError(i, m, errors.New("id: an earlier model has the same"))
		}
		ids[m.ID] = true
	}
	return models, nil
}

func modelError(index int, m *Model, err error) error {
	return fmt.Errorf("model %d (%.100q): %w", index+1, m.Name, err)
}

func parseLangfuse(text string) ([]Model, error) {
	list, err := jsonv.Parse(text)
	if err != nil {
		return nil, err
	}
	if list.Kind() != jsonv.Array {
		return nil, errors.New("a price list in JSON must be an array of models")
	}
	var models []Model
	for i, item := range list.Items() {
		f := fields{item, "", &err}
		m := f.model()
		m.ID, m.CreatedAt, m.UpdatedAt = f.text("id"), f.time("createdAt"), f.time("updatedAt")
		if m.ID == "" {
			f.fail("id", "is required")
		}
		if err != nil {
			return nil, modelError(i, &m, err)
		}
		m.mendTokenizer(item.Get("tokenizerConfig"))
		models = append(models, m)
	}
	return models, nil
}

// mendTokenizer is for Langfuse's list, which gives the models from gpt-4.1 on the tokenizer of gpt-4, though they
// have that of gpt-4o.
func (m *Model) mendTokenizer(config jsonv.Value) {
	if config.Get("tokenizerModel").Str() == "gpt-4" && tokens.UsesO200k(m.Name) {
		m.TokenizerConfig = config.With("tokenizerModel", jsonv.NewString("gpt-4o")).AppendJSON(nil)
	}
}

// ParseStored reads a model that Langfuse has accepted, in the form of its list and with a projectId. It applies none of
// the rules for new models. With an error, the model is what could be read.
func ParseStored(text string) (Model, error) {
	item, err := jsonv.Parse(text)
	f := fields{item, "", &err}
	m := f.model()
	if m.ID, m.ProjectID, m.CreatedAt = f.text("id"), f.text("projectId"), f.time("createdAt"); m.ProjectID == "" {
		m.mendTokenizer(item.Get("tokenizerConfig"))
	}
	if err != nil {
		return m, fmt.Errorf("model %.100q (%s): %w", m.Name, m.ID, err)
	}
	return m, nil
}
