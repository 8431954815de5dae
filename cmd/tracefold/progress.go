package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/tracefold/tracefold/internal/jobs/export"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/propagation/backfill"
)

var errInterrupted = errors.New("interrupted: run the same command to go on")

// progressLine shows progress on standard error: in place on a terminal, else a line for each phase and every few
// seconds.
type progressLine struct {
	phase string
	// began is when the phase did.
	began, shown time.Time
}

func onTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

func (l *progressLine) show(phase, format string, args ...any) {
	start, end, every := "", "\n", 5*time.Second
	if onTerminal() {
		start, end, every = "\r\x1b[K", "", 200*time.Millisecond
	}
	if phase != l.phase {
		l.phase = phase
		l.began = time.Now()
	} else if time.Since(l.shown) < every {
		return
	}
	l.shown = time.Now()
	fmt.Fprint(os.Stderr, start, fmt.Sprintf(format, args...), end)
}

func (l *progressLine) end() {
	if !l.shown.IsZero() && onTerminal() {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}

// replaying shows the progress of a replay or a repricing, which sends such units.
func (l *progressLine) replaying(unit string) func(replay.Progress) {
	return func(p replay.Progress) {
		percent := int64(100)
		if p.Total > 0 {
			percent = 100 * p.Scanned / p.Total
		}
		l.show(p.Phase, "%3d%% read, %s sent, %d stored: %s", percent, counted(p.Sent, unit), p.Stored, p.Phase)
	}
}

func (l *progressLine) exporting(p export.Progress) {
	if l.shown.IsZero() && p.Resumed {
		fmt.Fprintf(os.Stderr, "Going on with the unfinished export that ends at %s UTC.\n",
			cell(p.Windows[len(p.Windows)-1].To))
	}
	percent := min(100*p.Rows/max(p.Expected, 1), 99)
	l.show("", "%3d%%, %d of about %d rows, window %d of %d", percent, p.Rows, p.Expected, p.Done+1, len(p.Windows))
}

func (l *progressLine) backfilling(p backfill.Progress) {
	pace := ""
	if rate := float64(p.Done) / time.Since(l.began).Seconds(); p.Done > 0 && p.Phase == l.phase {
		pace = fmt.Sprintf(", %.0f a second, %s left", rate, time.Duration(float64(p.Total-p.Done)/rate)*time.Second)
	}
	l.show(p.Phase, "%s: %d of %d (%d%%)%s", p.Phase, p.Done, p.Total, 100*p.Done/max(p.Total, 1), pace)
}

func warn(text string) { fmt.Fprintln(os.Stderr, "Warning:", cell(text)) }
