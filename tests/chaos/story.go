package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/tracefold/tracefold/testenv"
)

const (
	// waves is the number of steps in which a story is sent. A wave is sent only once the one before is acknowledged.
	waves = 4
	// groupStories is how many stories of one tenant share their requests.
	groupStories = 20

	// largeWords make an input that is above Kafka's 1 MB and below fieldLimit. overflowWords make one above that.
	largeWords    = 250_000
	fieldLimit    = 1_500_000
	overflowWords = 310_000
)

// These say which of a tenant's stories are special. The periods are odd, so that both protocols get their turns.
func hasLargeInput(index int) bool { return index%249 == 7 }

func hasOverflow(index int) bool { return index%997 == 2 || index%997 == 3 }

// hasRefusedScore counts only for a story of the batch API.
func hasRefusedScore(index int) bool { return index%249 == 5 || index%249 == 11 }

// epoch lies shortly after the start of a month, so that a time that moves back crosses days and table partitions.
var epoch = time.Date(2026, time.March, 1, 0, 10, 0, 0, time.UTC)

// tenant is a project, with a model at prices of its own.
type tenant struct {
	testenv.Project
	modelID, tierID, tierName string
	// The prices are millionths of a dollar for a token.
	inputPrice, outputPrice int
}

// script is all the load of a round, and what people have done to it. Any story can be made again from its number,
// so nothing that was sent has to be kept.
type script struct {
	seed uint64
	// dual says that OTLP spans are also written to the tables traces and observations.
	dual    bool
	tenants []*tenant
	acts    *ledger
}

func newScript(seed uint64, dual bool) script {
	return script{seed: seed, dual: dual, acts: &ledger{byStory: map[int]acts{}}}
}

// story is one trace of one tenant: what is sent of it, and the rows that it must lead to.
//
// The rows do not depend on which attempts without an acknowledgement were stored. Batch events count in the order of
// their envelopes' times, which all differ, so a repeat changes nothing. Of an OTLP span the copy that arrives last
// stands, and all attempts at one copy have ended before the next copy is sent.
type story struct {
	script script
	tenant *tenant
	random *rand.Rand
	// number counts the stories of all tenants, and index those of its own.
	number, index int
	traceID       string
	start         time.Time
	public        bool
	// secret is the word that new labels get.
	secret string

	spans  [waves][]*tracepb.Span
	events [waves][]envelope
	scores []score
	// hasMedium says that one of its rows has an input which has overflowed to the media store.
	hasMedium bool
	// rows returns by table what its events lead to, without events_core.
	rows func() map[string][]expectedRow
}

// traceID starts every id of the story at index. All tenants use the same ones.
func traceID(index int) string { return fmt.Sprintf("%032x", index+1) }

// locate returns the tenant of a story, and the story's index. The tenants take turns by groups.
func (s script) locate(number int) (owner *tenant, index int) {
	group := number / groupStories
	return s.tenants[group%len(s.tenants)], group/len(s.tenants)*groupStories + number%groupStories
}

// isSpecial reports whether a story may have bytes in a store that most have none in.
func (s script) isSpecial(number int) bool {
	_, index := s.locate(number)
	return hasLargeInput(index) || hasOverflow(index) || hasRefusedScore(index)
}

// isControl reports whether a story is never deleted, so that every round keeps a medium and a dead letter to find.
func (s script) isControl(number int) bool { return number < groupStories }

func (s script) story(number int) *story {
	owner, index := s.locate(number)
	made := &story{
		script:  s,
		tenant:  owner,
		random:  rand.New(rand.NewPCG(s.seed, uint64(number))),
		number:  number,
		index:   index,
		traceID: traceID(index),
		start:   epoch.Add(time.Duration(index) * 30 * time.Millisecond),
		secret:  traceSecret(number).text(s.seed),
	}
	made.public = made.chance(40)
	if index%2 == 0 {
		made.makeSpans()
	} else {
		made.makeBatchEvents()
	}
	return made
}

// group returns the stories that are sent together.
func (s script) group(number int) []*story {
	stories := make([]*story, groupStories)
	for i := range stories {
		stories[i] = s.story(number*groupStories + i)
	}
	return stories
}

func (s *story) key() rowKey { return rowKey{s.tenant.ID, s.traceID} }

// size counts the spans and batch events that are sent.
func (s *story) size() (events int) {
	for wave := range waves {
		events += len(s.spans[wave]) + len(s.events[wave])
	}
	return events
}

func (s *story) chance(percent int) bool { return s.random.IntN(100) < percent }

// label returns a value that holds the secret, and that no other event is likely to have.
func (s *story) label(prefix string) string {
	return fmt.Sprintf("%s-%s-%x", prefix, s.secret, s.random.Uint32())
}

// Each word is one token, with or without a space before it.
var vocabulary = strings.Fields("the and for with from time day work water house light world small open book name")

func (s *story) words(count int) string {
	chosen := make([]string, count)
	for i := range chosen {
		chosen[i] = pick(s.random, vocabulary...)
	}
	return strings.Join(chosen, " ")
}

// text is sometimes longer than what events_core keeps.
func (s *story) text() string {
	if s.chance(5) {
		return s.words(60)
	}
	return s.words(4 + s.random.IntN(10))
}

// largeInput returns "" unless the story has one. The secret is at its end, past all that a preview would keep.
func (s *story) largeInput() string {
	switch {
	case hasOverflow(s.index):
		return s.words(overflowWords) + " " + s.secret
	case hasLargeInput(s.index):
		return s.words(largeWords) + " " + s.secret
	default:
		return ""
	}
}

// moment returns a time near the story's start or, rarely, in the month before.
func (s *story) moment() time.Time {
	at := s.start.Add(time.Duration(s.random.IntN(90_000)) * time.Millisecond)
	if s.chance(3) {
		return at.Add(-24 * time.Hour)
	}
	return at
}
