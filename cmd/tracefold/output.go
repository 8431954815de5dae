package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// outputFlags choose between a table for people and JSON for scripts.
type outputFlags struct {
	JSON bool `name:"json" help:"Print JSON."`
}

// print writes value as JSON if that was asked for, and otherwise calls forPeople.
func (f outputFlags) print(value any, forPeople func()) error {
	if !f.JSON {
		forPeople()
		return nil
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printTable prints one line for each item under a header of tab-separated names.
func printTable[T any](header string, items []T, cells func(T) []any) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, header)
	for _, item := range items {
		var line []string
		for _, value := range cells(item) {
			line = append(line, cell(value))
		}
		_, _ = fmt.Fprintln(table, strings.Join(line, "\t"))
	}
	_ = table.Flush()
}

// cell quotes text that could move a terminal's cursor.
func cell(value any) string {
	if moment, ok := value.(time.Time); ok {
		return moment.UTC().Format(time.DateTime)
	}
	text := fmt.Sprint(value)
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

// where returns the items for which keep is true.
func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func tenths(value float64) string { return fmt.Sprintf("%.1f", value) }

func hundredths(value float64) string { return fmt.Sprintf("%.2f", value) }

// counted writes a number with its noun, such as "1 span" or "2 spans".
func counted[N int | int64 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
