package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/role"
)

// size is a number of bytes, which may be written with a unit.
type size int

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt64/16 {
		return fmt.Errorf("%q is not a size such as 65536, 20MB or 64MiB", text)
	}
	*s = size(bytes)
	return nil
}

func (s size) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(s)), " ", "") }

// period is a length of time, which may be written in days.
type period struct{ time.Duration }

func (p *period) UnmarshalText(text []byte) (err error) {
	p.Duration, err = isotime.Duration(string(text))
	return err
}

// roles is a list in any letter case.
type roles []string

func (r *roles) UnmarshalText(text []byte) error {
	*r = trimmed(strings.Split(strings.ToLower(string(text)), ","))
	if len(*r) == 0 || slices.ContainsFunc(*r, func(name string) bool { return !slices.Contains(role.All(), name) }) {
		return fmt.Errorf("%q is not a list of %s", text, strings.Join(role.All(), ", "))
	}
	return nil
}

// trimmed returns the items of a list without the spaces that people put after commas.
func trimmed(items []string) []string { return strings.Fields(strings.Join(items, " ")) }

// dropEmptyVariables makes a setting that is passed empty take its default.
func dropEmptyVariables() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		family, _, _ := strings.Cut(name, "_")
		if value == "" && slices.Contains([]string{"TRACEFOLD", "LANGFUSE", "CLICKHOUSE", "REDIS"}, family) {
			_ = os.Unsetenv(name)
		}
	}
}
