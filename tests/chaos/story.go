package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

const (
	// waves is the number of steps in which a story is sent. A wave is sent only once the one before is acknowledged.
	waves = 4
	// groupStories is how many stories of one tenant share their requests.
	groupStories = 20
	// One story in largeEvery, an odd number so that both protocols get some, has an input above Kafka's 1 MB.
	largeEvery = 249
	largeWords = 250_000
)

// epoch lies shortly after the start of a month, so that a time that moves back crosses days and table partitions.
var epoch = time.Date(2026, time.March, 1, 0, 10, 0, 0, time.UTC)

// tenant is a project, with a model at prices of its own.
type tenant struct {
	projectID, publicKey, secretKey string
	modelID, tierID, tierName       string
	// The prices are millionths of a dollar for a token.
	inputPrice, outputPrice int
}

// script is all the load of a round. Any story can be made again from it, so nothing that was sent has to be kept.
type script struct {
	seed    uint64
	tenants []*tenant
}

// story is one trace of one tenant: what is sent of it, and the rows that it must lead to.
//
// The rows do not depend on which attempts without an acknowledgement were stored. Batch events count in the order of
// their envelopes' times, which all differ, so a repeat changes nothing. Of an OTLP span the copy that arrives last
// stands, and all attempts at one copy have ended before the next copy is sent.
type story struct {
	*tenant
	*rand.Rand
	traceID string
	start   time.Time
	large   bool

	spans  [waves][]*tracepb.Span
	events [waves][]envelope
	// expect returns the rows by table.
	expect func() map[string][]fields
}

// traceID starts every id of the story at index. All tenants use the same ones.
func traceID(index int) string { return fmt.Sprintf("%032x", index+1) }

// group returns the stories that are sent together. The tenants take turns.
func (s script) group(number int) []*story {
	turn, first := number%len(s.tenants), number/len(s.tenants)*groupStories
	stories := make([]*story, groupStories)
	for i := range stories {
		index := first + i
		st := &story{
			tenant: s.tenants[turn], Rand: rand.New(rand.NewPCG(s.seed, uint64(number*groupStories+i))),
			traceID: traceID(index), start: epoch.Add(time.Duration(index) * 30 * time.Millisecond), large: index%largeEvery == 7,
		}
		if stories[i] = st; index%2 == 0 {
			st.tellOTLP()
		} else {
			st.tellBatch()
		}
	}
	return stories
}

// size counts the spans and batch events that are sent.
func (s *story) size() (events int) {
	for wave := range waves {
		events += len(s.spans[wave]) + len(s.events[wave])
	}
	return events
}

func (s *story) chance(percent int) bool { return s.IntN(100) < percent }

// label returns a value that another event or tenant is unlikely to have.
func (s *story) label(prefix string) string { return fmt.Sprintf("%s-%x", prefix, s.Uint32()) }

// Each word is one token, with or without a space before it.
var vocabulary = strings.Fields("the and for with from time day work water house light world small open book name")

func (s *story) words(count int) string {
	chosen := make([]string, count)
	for i := range chosen {
		chosen[i] = vocabulary[s.IntN(len(vocabulary))]
	}
	return strings.Join(chosen, " ")
}

// text is sometimes longer than what events_core keeps.
func (s *story) text() string {
	if s.chance(5) {
		return s.words(60)
	}
	return s.words(4 + s.IntN(10))
}

// moment returns a time near the story's start or, rarely, in the month before.
func (s *story) moment() time.Time {
	at := s.start.Add(time.Duration(s.IntN(90_000)) * time.Millisecond)
	if s.chance(3) {
		return at.Add(-24 * time.Hour)
	}
	return at
}
