// Package doctor examines an installation's servers and settings, and says how to mend what is wrong.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Level says how bad a finding is.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Warning is something that works now and is a risk.
	Warning Level = "warning"
	// Failure is something that stops the pipeline, loses data or stores it wrong.
	Failure Level = "failure"
)

// Finding is the result of one check.
type Finding struct {
	// Check names the server and the aspect, such as "Kafka retention".
	Check string `json:"check"`
	Level Level  `json:"level"`
	Text  string `json:"text"`
	Mend  string `json:"mend,omitempty"`
}

// Pass is a check that found nothing wrong.
func Pass(check, text string) Finding { return Finding{check, OK, text, ""} }

// Warn is a finding at the level Warning.
func Warn(check, text, mend string) Finding { return Finding{check, Warning, text, mend} }

// Fail is a finding at the level Failure.
func Fail(check, text, mend string) Finding { return Finding{check, Failure, text, mend} }

const (
	// checkTimeout is how long one server gets for its checks.
	checkTimeout = 15 * time.Second
	// Past warnSkew, arrivals on different machines may be put in the wrong order. Past failSkew, S3 refuses requests.
	warnSkew, failSkew = 5 * time.Second, 10 * time.Minute
)

// Check examines one server.
type Check func(context.Context) []Finding

// Run makes the checks at once, each within a time limit, and returns their findings in the checks' order.
func Run(ctx context.Context, checks ...Check) []Finding {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	findings := make([][]Finding, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { findings[i] = check(ctx) })
	}
	running.Wait()
	return slices.Concat(findings...)
}

func outcome(check string, err error, good, mend string) Finding {
	if err != nil {
		return Fail(check, err.Error(), mend)
	}
	return Pass(check, good)
}

// clock compares the time that a server has just given with this machine's.
func clock(server string, now time.Time) Finding {
	skew := time.Since(now).Abs()
	finding := Pass(server+" clock", fmt.Sprintf("it differs from this machine's by %s", skew.Round(time.Second)))
	if skew > warnSkew {
		finding.Level, finding.Mend = Warning, "Run NTP on both machines."
	}
	if skew > failSkew {
		finding.Level = Failure
	}
	return finding
}
