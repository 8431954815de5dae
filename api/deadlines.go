package api

import "time"

// Langfuse's SDKs give an export 5 s for all its tries, and drop its spans unless Retry-After fits into what is left.
const (
	// storeTimeout outlasts a stall of 3 s. A longer one is answered in time for a second try after a second's wait.
	storeTimeout = 3500 * time.Millisecond
	// leastStoreTime is the shortest time that a store is given.
	leastStoreTime = time.Second
	// answerTimeout ends a call that has also waited for the masking callback or for media, before the SDK gives up.
	answerTimeout = 4500 * time.Millisecond
	timePerMiB    = 200 * time.Millisecond
)

// storeDeadline returns when a request stops waiting for the bucket and Kafka. The time counts from the request's
// beginning, as the client's does. If earlier steps have used it up, no refusal could come in time for a second try, so
// the stores get all of it anew.
func storeDeadline(began time.Time) time.Time {
	deadline := began.Add(storeTimeout)
	if time.Until(deadline) < leastStoreTime {
		return time.Now().Add(storeTimeout)
	}
	return deadline
}

// extraTime is what a step gets on top of its time-out, so that a large request does not fail on every try.
func extraTime(bytes int) time.Duration { return time.Duration(bytes>>20) * timePerMiB }
