package api

import "time"

const (
	// storeTimeout ends a write before the 5 s after which Langfuse's SDKs give up.
	storeTimeout = 4 * time.Second
	// answerTimeout does the same for a call that also waits for the masking callback or for media.
	answerTimeout = 4500 * time.Millisecond
	timePerMiB    = 200 * time.Millisecond
)

// extraTime is what a step gets on top of its time-out, so that a large request does not fail on every try.
func extraTime(bytes int) time.Duration { return time.Duration(bytes>>20) * timePerMiB }
