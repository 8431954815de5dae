package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// figure is one measure, with its value in each run.
type figure struct {
	Name   string    `json:"name"`
	Unit   string    `json:"unit"`
	Median float64   `json:"median"`
	Runs   []float64 `json:"runs"`
	Mark   string    `json:"mark,omitempty"`
	Missed bool      `json:"missed,omitempty"`
}

// figures are those of one run. Every run of a scenario adds the same ones in the same order.
type figures []figure

func (f *figures) add(name, unit string, value float64) {
	*f = append(*f, figure{Name: name, Unit: unit, Runs: []float64{value}})
}

// mark is what the median of a figure must reach.
type mark struct {
	figure, text string
	holds        func(float64) bool
}

func atLeast(figure string, limit float64) mark {
	return mark{figure, "at least " + number(limit), func(v float64) bool { return v >= limit }}
}

func atMost(figure string, limit float64) mark {
	return mark{figure, "at most " + number(limit), func(v float64) bool { return v <= limit }}
}

func under(figure string, limit float64) mark {
	return mark{figure, "under " + number(limit), func(v float64) bool { return v < limit }}
}

func none(figure string) mark { return mark{figure, "none", func(v float64) bool { return v == 0 }} }

type result struct {
	Name    string   `json:"name"`
	About   string   `json:"about"`
	Figures []figure `json:"figures"`
	// Problems are the marks that were missed, and the error of a run that failed.
	Problems []string `json:"problems,omitempty"`
}

func summarize(s scenario, runs []figures, failure error) result {
	r := result{Name: s.name, About: s.about}
	if failure != nil {
		r.Problems = append(r.Problems, failure.Error())
	}
	if len(runs) == 0 {
		return r
	}
	for i, f := range runs[0] {
		for _, later := range runs[1:] {
			f.Runs = append(f.Runs, later[i].Runs...)
		}
		f.Median = median(f.Runs)
		r.Figures = append(r.Figures, f)
	}
	for _, m := range s.marks {
		f := &r.Figures[slices.IndexFunc(r.Figures, func(f figure) bool { return f.Name == m.figure })]
		f.Mark = m.text
		f.Missed = !m.holds(f.Median)
		if f.Missed {
			r.Problems = append(r.Problems,
				fmt.Sprintf("%s: %s %s, and the mark is %s", f.Name, number(f.Median), f.Unit, m.text))
		}
	}
	return r
}

type report struct {
	Seed      uint64   `json:"seed"`
	Scale     float64  `json:"scale"`
	Cores     int      `json:"cores"`
	Scenarios []result `json:"scenarios"`
}

func (r report) problems() error {
	var all []error
	for _, s := range r.Scenarios {
		for _, problem := range s.Problems {
			all = append(all, fmt.Errorf("%s: %s", s.Name, problem))
		}
	}
	return errors.Join(all...)
}

func (r report) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "Seed %d, scale %g, %d cores\n", r.Seed, r.Scale, r.Cores)
	for _, s := range r.Scenarios {
		fmt.Fprintf(table, "\n%s: %s\n\tMEDIAN\tRUNS\tMARK\n", s.Name, s.About)
		for _, f := range s.Figures {
			var runs []string
			for _, value := range f.Runs {
				runs = append(runs, number(value))
			}
			outcome := ""
			if f.Missed {
				outcome = ": MISSED"
			} else if f.Mark != "" {
				outcome = ": met"
			}
			fmt.Fprintf(table, "  %s\t%s %s\t%s\t%s%s\n",
				f.Name, number(f.Median), f.Unit, strings.Join(runs, ", "), f.Mark, outcome)
		}
		if len(s.Figures) == 0 {
			fmt.Fprintln(table, "  no run finished")
		}
	}
	return table.Flush()
}

// number shows whole numbers from 100 on, and three significant digits below.
func number(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}
