// Package scoreconfig holds score configs: the name, type and allowed values that a project fixes for a kind of score.
package scoreconfig

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf16"
)

// The data types that a config can have.
const (
	Numeric     = "NUMERIC"
	Categorical = "CATEGORICAL"
	Boolean     = "BOOLEAN"
	Text        = "TEXT"
)

const maxNameLength = 35

// Config is a score config, in the JSON form of /api/public/score-configs.
type Config struct {
	ID          string     `json:"id"`
	Name        string     `json:"name"`
	ProjectID   string     `json:"projectId"`
	DataType    string     `json:"dataType"`
	IsArchived  bool       `json:"isArchived"`
	MinValue    *float64   `json:"minValue"`
	MaxValue    *float64   `json:"maxValue"`
	Categories  []Category `json:"categories"`
	Description *string    `json:"description"`
	CreatedAt   time.Time  `json:"createdAt"`
	UpdatedAt   time.Time  `json:"updatedAt"`
}

// Category is a label that a score may have, and the number that is stored with it.
type Category struct {
	Label string  `json:"label"`
	Value float64 `json:"value"`
}

func booleanCategories() []Category { return []Category{{"True", 1}, {"False", 0}} }

// Validate returns the first way in which c is malformed. The error names the field and quotes no value.
func (c Config) Validate() error {
	if n := len(utf16.Encode([]rune(c.Name))); n < 1 || n > maxNameLength {
		return fmt.Errorf("name must be 1 to %d characters long", maxNameLength)
	}
	if !slices.Contains([]string{Numeric, Categorical, Boolean, Text}, c.DataType) {
		return errors.New("dataType must be NUMERIC, CATEGORICAL, BOOLEAN or TEXT")
	}
	if (c.DataType == Categorical || c.DataType == Text) && (c.MinValue != nil || c.MaxValue != nil) {
		return fmt.Errorf("minValue and maxValue do not apply to a %s config", c.DataType)
	}
	switch {
	case c.DataType == Categorical:
		return validateCategories(c.Categories)
	case c.DataType == Boolean:
		if !slices.Equal(c.Categories, booleanCategories()) {
			return errors.New("categories of a BOOLEAN config are always True = 1 and False = 0")
		}
	case len(c.Categories) > 0:
		return fmt.Errorf("categories do not apply to a %s config", c.DataType)
	case c.MinValue != nil && c.MaxValue != nil && *c.MaxValue <= *c.MinValue:
		return errors.New("maxValue must be greater than minValue")
	}
	return nil
}

func validateCategories(categories []Category) error {
	if len(categories) == 0 {
		return errors.New("categories must list at least one label and value for a CATEGORICAL config")
	}
	labels, values := map[string]bool{}, map[float64]bool{}
	for i, c := range categories {
		switch {
		case c.Label == "":
			return fmt.Errorf("categories[%d].label must not be empty", i)
		case labels[c.Label]:
			return fmt.Errorf("categories[%d].label repeats an earlier label", i)
		case values[c.Value]:
			return fmt.Errorf("categories[%d].value repeats an earlier value", i)
		}
		labels[c.Label] = true
		values[c.Value] = true
	}
	return nil
}

// Range returns the inclusive bounds of a numeric score. A bound that is not set is infinite.
func (c Config) Range() (low, high float64) {
	low, high = math.Inf(-1), math.Inf(1)
	if c.MinValue != nil {
		low = *c.MinValue
	}
	if c.MaxValue != nil {
		high = *c.MaxValue
	}
	return low, high
}

// CategoryValue returns the number of the category with that label.
func (c Config) CategoryValue(label string) (value float64, found bool) {
	at := slices.IndexFunc(c.Categories, func(category Category) bool { return category.Label == label })
	if at < 0 {
		return 0, false
	}
	return c.Categories[at].Value, true
}
