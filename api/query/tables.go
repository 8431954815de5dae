package query

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// cutAt is the number of code points that events_core keeps of each of cutColumns.
const cutAt = 200

var cutColumns = []string{"input", "output", "metadata_values"}

// startOf, before the name of a cut column, promises that the statement means the same on its cut values.
const startOf = "start_of_"

// A statement holds no text of a user's, so its words are all ours.
var wordOrLiteral = regexp.MustCompile(`'[^']*'|\w+`)

// chooseTables puts a real table in the place of the logical ones. The table events is events_core, unless the
// statement names a column that is cut there. The table events_truncated is always events_core.
func chooseTables(sql string) string {
	events := row.EventsCore
	isCut := func(word string) bool { return slices.Contains(cutColumns, word) }
	if slices.ContainsFunc(wordOrLiteral.FindAllString(sql, -1), isCut) {
		events = row.EventsFull
	}
	return wordOrLiteral.ReplaceAllStringFunc(sql, func(word string) string {
		switch word {
		case "events":
			return events
		case "events_truncated":
			return row.EventsCore
		default:
			return strings.TrimPrefix(word, startOf)
		}
	})
}

// holdsWhenCut reports whether a test of a text gives the same result on its first cutAt code points.
func holdsWhenCut(c filter.Condition) bool {
	length := utf8.RuneCountInString(c.Text)
	if length < len(c.Text) {
		// A text beyond ASCII is also looked for with escapes, which make it longer.
		length *= filter.WidestEscape
	}
	return (c.Operator == filter.Equal && length < cutAt) || (c.Operator == filter.StartsWith && length <= cutAt)
}
