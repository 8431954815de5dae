package scoreconfig

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

var noon = time.Date(2026, 5, 1, 12, 0, 0, 123456789, time.UTC)

func parse(t *testing.T, text string) jsonv.Value {
	t.Helper()
	v, err := jsonv.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestCreateAnswersInThePublicForm(t *testing.T) {
	c, err := Create(parse(t, `{"name":"Höflich (v1.2)","dataType":"BOOLEAN","minValue":null,"isArchived":true}`), "p",
		"c", noon)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(c)
	want := `{"id":"c","name":"Höflich (v1.2)","projectId":"p","dataType":"BOOLEAN","isArchived":false,` +
		`"minValue":null,"maxValue":null,` +
		`"categories":[{"label":"True","value":1},{"label":"False","value":0}],"description":null,` +
		`"createdAt":"2026-05-01T12:00:00.123Z","updatedAt":"2026-05-01T12:00:00.123Z"}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCreateNamesTheField(t *testing.T) {
	const categorical = `{"name":"n","dataType":"CATEGORICAL"`
	for body, want := range map[string]string{
		`[]`:                  "JSON object",
		`{"dataType":"TEXT"}`: "name",
		`{"name":"` + strings.Repeat("n", 36) + `","dataType":"TEXT"}`:             "name",
		`{"name":"a/b","dataType":"TEXT"}`:                                         "name",
		`{"name":"n","dataType":"CORRECTION"}`:                                     "dataType",
		`{"name":"n","dataType":"TEXT","description":1}`:                           "description",
		`{"name":"n","dataType":"TEXT","maxValue":1}`:                              "maxValue",
		`{"name":"n","dataType":"BOOLEAN","maxValue":1}`:                           "maxValue",
		`{"name":"n","dataType":"NUMERIC","minValue":"1"}`:                         "minValue",
		`{"name":"n","dataType":"NUMERIC","maxValue":1e999}`:                       "maxValue",
		`{"name":"n","dataType":"NUMERIC","minValue":2,"maxValue":2}`:              "greater than minValue",
		`{"name":"n","dataType":"NUMERIC","categories":[{"label":"a","value":1}]}`: "categories",
		`{"name":"n","dataType":"BOOLEAN","categories":[{"label":"a","value":1}]}`: "categories",
		categorical + `}`:                                                                "categories",
		categorical + `,"categories":["a"]}`:                                             "categories[0]",
		categorical + `,"categories":[{"label":"","value":1}]}`:                          "categories[0].label",
		categorical + `,"categories":[{"label":"a","value":1},{"label":"a","value":2}]}`: "categories[1].label",
		categorical + `,"categories":[{"label":"a","value":1},{"label":"b","value":1}]}`: "categories[1].value",
	} {
		if _, err := Create(parse(t, body), "p", "c", noon); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %s", body, err, want)
		}
	}
}

func TestUpdate(t *testing.T) {
	old, err := Create(parse(t, `{"name":"stars","dataType":"NUMERIC","minValue":1,"maxValue":5,"description":"d"}`),
		"p", "c", noon)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Update(old, parse(t, `{"isArchived":true,"maxValue":10,"minValue":null}`), noon.Add(time.Hour))
	if err != nil || !c.IsArchived || c.MinValue != nil || *c.MaxValue != 10 || c.Name != "stars" ||
		*c.Description != "d" {
		t.Fatalf("got %+v, %v", c, err)
	}
	if c.UpdatedAt.Sub(c.CreatedAt) != time.Hour || *old.MaxValue != 5 {
		t.Errorf("got %+v from %+v", c, old)
	}
	for _, bad := range []string{
		`{}`, `{"colour":1}`, `{"minValue":5}`, `{"name":null}`, `{"isArchived":"yes"}`,
		`{"name":"n","dataType":"TEXT"}`,
	} {
		if _, err := Update(old, parse(t, bad), noon); err == nil {
			t.Errorf("%s gave no error", bad)
		}
	}
}
