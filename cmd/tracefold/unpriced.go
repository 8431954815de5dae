package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/jobs/unpriced"
)

// unpricedLines is how many unpriced models `status` shows to people.
const unpricedLines = 10

func printUnpriced(report *unpriced.Report) {
	if report == nil {
		fmt.Println("\nNo process has looked for unpriced calls yet.")
		return
	}
	if report.Error != "" {
		fmt.Println("\nCannot look for unpriced calls:", cell(report.Error))
	}
	if len(report.Models) == 0 {
		return
	}
	fmt.Printf("\nUNPRICED: these calls have no cost. They arrived from %s to %s UTC.\n",
		cell(report.Since), cell(report.CheckedAt))
	shown := report.Models[:min(len(report.Models), unpricedLines)]
	for _, model := range shown {
		fmt.Printf("\n%s in %s: %s\n", cmp.Or(model.Name, "(no model name)"),
			unpriced.Escape(cmp.Or(model.ProjectName, model.ProjectID)), counted(model.Calls, "call"))
		fmt.Println("  " + model.Advice)
		for _, command := range model.Commands {
			fmt.Println("    " + command)
		}
	}
	fmt.Println()
	if slices.ContainsFunc(shown, needsPrice) {
		fmt.Printf("For %s, write the price of a million tokens or other units, or 0 for a free model.\n",
			unpriced.Placeholder)
	}
	models, calls := report.OmittedModels, report.OmittedCalls
	for _, model := range report.Models[len(shown):] {
		models++
		calls += model.Calls
	}
	if models > 0 {
		fmt.Printf("Not shown: %s with %s. --json and the console list %d of them.\n",
			counted(models, "model"), counted(calls, "call"), len(report.Models)-len(shown))
	}
}

func needsPrice(model unpriced.Model) bool {
	return strings.Contains(strings.Join(model.Commands, " "), unpriced.Placeholder)
}
