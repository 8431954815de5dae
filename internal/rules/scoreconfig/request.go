package scoreconfig

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

var errNotObject = errors.New("the body must be a JSON object")

// Create returns the config that the body of a POST describes. Any error is the client's, and names the field.
func Create(body jsonv.Value, projectID, id string, now time.Time) (Config, error) {
	if body.Kind() != jsonv.Object {
		return Config{}, errNotObject
	}
	c := Config{ID: id, ProjectID: projectID, DataType: body.Get("dataType").Str(), CreatedAt: timestamp(now)}
	if c.DataType == Boolean {
		c.Categories = booleanCategories()
	}
	return c.edited(body, now)
}

// Update returns old with the fields of the body of a PATCH. A null removes a bound or the description.
// Any error is the client's, and names the field.
func Update(old Config, body jsonv.Value, now time.Time) (Config, error) {
	if body.Kind() != jsonv.Object {
		return Config{}, errNotObject
	}
	editable := []string{"isArchived", "name", "minValue", "maxValue", "categories", "description"}
	if dataType := body.Get("dataType"); dataType.IsSet() && dataType.Str() != old.DataType {
		return Config{}, errors.New("dataType cannot be changed")
	}
	if !slices.ContainsFunc(editable, func(key string) bool { return body.Get(key).Present() }) {
		return Config{}, fmt.Errorf("the body must have at least one of %s", strings.Join(editable, ", "))
	}
	if archived := body.Get("isArchived"); archived.IsSet() {
		if archived.Kind() != jsonv.Bool {
			return Config{}, errors.New("isArchived must be true or false")
		}
		old.IsArchived = archived.Truthy()
	}
	return old.edited(body, now)
}

func timestamp(now time.Time) time.Time { return now.UTC().Truncate(time.Millisecond) }

// edited returns c with the fields that a POST and a PATCH share.
func (c Config) edited(body jsonv.Value, now time.Time) (Config, error) {
	c.UpdatedAt = timestamp(now)
	for _, m := range body.Members() {
		var err error
		switch m.Key {
		case "name":
			c.Name, err = readName(m.Value)
		case "description":
			c.Description, err = readDescription(m.Value)
		case "minValue":
			c.MinValue, err = readBound(m)
		case "maxValue":
			c.MaxValue, err = readBound(m)
		case "categories":
			if m.Value.IsSet() {
				c.Categories, err = readCategories(m.Value)
			}
		}
		if err != nil {
			return Config{}, err
		}
	}
	if c.DataType == Boolean && (body.Get("minValue").IsSet() || body.Get("maxValue").IsSet()) {
		return Config{}, errors.New("minValue and maxValue do not apply to a BOOLEAN config")
	}
	if err := c.Validate(); err != nil {
		return Config{}, err
	}
	return c, nil
}

func readName(v jsonv.Value) (string, error) {
	forbidden := func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) && !strings.ContainsRune(" _.()-", r)
	}
	if v.Kind() != jsonv.String || strings.ContainsFunc(v.Str(), forbidden) {
		return "", errors.New("name must be a string of letters, digits, spaces and the signs _ . ( ) -")
	}
	return v.Str(), nil
}

func readDescription(v jsonv.Value) (description *string, err error) {
	if v.Kind() == jsonv.String {
		description = new(v.Str())
	} else if v.IsSet() {
		err = errors.New("description must be a string")
	}
	return description, err
}

func readBound(m jsonv.Member) (bound *float64, err error) {
	if f, ok := finite(m.Value); ok {
		bound = &f
	} else if m.Value.IsSet() {
		err = fmt.Errorf("%s must be a finite number", m.Key)
	}
	return bound, err
}

func readCategories(v jsonv.Value) ([]Category, error) {
	if v.Kind() != jsonv.Array {
		return nil, errors.New("categories must be an array of objects with a label and a value")
	}
	var categories []Category
	for i, item := range v.Items() {
		label := item.Get("label")
		value, ok := finite(item.Get("value"))
		if !ok || label.Kind() != jsonv.String {
			return nil, fmt.Errorf("categories[%d] must have a string as its label and a finite number as its value", i)
		}
		categories = append(categories, Category{label.Str(), value})
	}
	return categories, nil
}

func finite(v jsonv.Value) (float64, bool) {
	f, ok := v.Float()
	return f, ok && !math.IsInf(f, 0)
}
