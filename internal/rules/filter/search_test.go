package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// dumps is Python's json.dumps of a string, with hex digits in the given format.
func dumps(text, hex string) string {
	var out strings.Builder
	short := map[rune]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`, '\b': `\b`, '\f': `\f`}
	for _, unit := range utf16.Encode([]rune(text)) {
		switch r := rune(unit); {
		case short[r] != "":
			out.WriteString(short[r])
		case r < ' ' || r >= utf8.RuneSelf:
			fmt.Fprintf(&out, `\u`+hex, unit)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

// escapedForms are a text as Python stores it, as .NET does, and in JSON inside JSON.
func escapedForms(text string) []string {
	return []string{dumps(text, "%04x"), dumps(text, "%04X"), dumps(dumps(text, "%04x"), "%04x")}
}

func finds(t *testing.T, column string, operator filter.Operator, phrase, stored string) bool {
	t.Helper()
	c := filter.Condition{Type: filter.String, Column: column, Operator: operator, Text: phrase}
	if column == "metadata" {
		c.Type, c.Key = filter.StringObject, "k"
	}
	holds, err := filter.ForEvents(filter.Filter{c})
	if err != nil {
		t.Fatal(err)
	}
	return holds(&row.Event{Input: stored, MetadataNames: []string{"k"}, MetadataValues: []string{stored}})
}

func TestMatchesFindsEscapedText(t *testing.T) {
	for _, test := range []struct {
		text, phrase string
		want         bool
	}{
		{"Die Größe, bitte", "größe", true},
		{"Die Größe, bitte", "die GRÖßE, bitte", true},
		{"Die Größe, bitte", "Grö", false},
		{"Die Größe, bitte", "Größen", false},
		{"Übergröße", "größe", false},
		{"Zeile\nGröße", "Größe", true},
		{"Zeile\nGröße", "zeile\ngröße", true},
		{"first\nsecond", "second", true},
		{"a nice day", "ice", false},
		{"¿Dónde está?", "dónde", true},
		{`sag "Tschüss" C:\tmp`, `"tschüss" c:\tmp`, true},
		{"«ПрИвЕт», мир", "привет", true},
		{"приветствие", "привет", false},
		{"ΟΔΟΣ", "οδος", true},
		{"مرحبا، بك", "مرحبا", true},
		{"我住在東京2024年", "東京", true},
		{"我住在東京2024年", "京", true},
		{"我住在東京2024年", "京都", false},
		{"ฉันรักเธอ", "รัก", true},
		{"well done 🎉!", "done 🎉", true},
		{"well done 🎉!", "done 🎊", false},
		{"𐐀𐐁", "𐐨𐐩", true},
	} {
		for _, stored := range escapedForms(test.text) {
			if got := finds(t, "input", filter.Matches, test.phrase, stored); got != test.want {
				t.Errorf("%q in %s: got %v", test.phrase, stored, got)
			}
		}
	}
}

func TestLetterCaseBeyondASCII(t *testing.T) {
	for _, stored := range []string{"Über uns", "ÜBER UNS", "über uns", dumps("Über uns", "%04x")} {
		if !finds(t, "input", filter.Matches, "üBER uns", stored) {
			t.Errorf("an input of %s is not found", stored)
		}
		if finds(t, "metadata", filter.Matches, "üBER uns", stored) {
			t.Errorf("metadata of %s is found in another case", stored)
		}
	}
}

func TestEveryOperatorReadsEscapes(t *testing.T) {
	const stored = `{"to": "Zo\u00eb \ud83c\udf89"}`
	for operator, phrase := range map[filter.Operator]string{
		filter.Equal: `{"to": "Zoë 🎉"}`, filter.StartsWith: `{"to": "Zoë`, filter.EndsWith: `🎉"}`,
		filter.Contains: "oë", filter.Matches: "Zoë", filter.DoesNotContain: "oË",
	} {
		for _, column := range []string{"input", "metadata"} {
			if !finds(t, column, operator, phrase, stored) {
				t.Errorf("%s %s %s does not hold", column, operator, phrase)
			}
		}
	}
	for _, operator := range []filter.Operator{
		filter.Equal, filter.StartsWith, filter.EndsWith, filter.DoesNotContain,
	} {
		if finds(t, "input", operator, "Zoë", stored) {
			t.Errorf("%s holds for a part", operator)
		}
	}
}

// FuzzEscapedSearch checks that any phrase is found between spaces, however it is stored.
func FuzzEscapedSearch(f *testing.F) {
	for _, phrase := range []string{"Größe", "a\x00\tb", `\u00e9 "é" \`, "İstanbul ǅ K", "(.*)[é", "東 🎉x"} {
		f.Add(phrase)
	}
	f.Fuzz(func(t *testing.T, phrase string) {
		if phrase == "" || len(phrase) > 1000 || !utf8.ValidString(phrase) {
			return
		}
		text := "so " + phrase + " it is"
		for _, stored := range append(escapedForms(text), text) {
			for _, column := range []string{"input", "metadata"} {
				if !finds(t, column, filter.Matches, phrase, stored) {
					t.Errorf("%q is not found in the %s %s", phrase, column, stored)
				}
			}
		}
	})
}
