package main

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	spansPerTrace    = 8
	tracesPerRequest = 12
	spansPerRequest  = spansPerTrace * tracesPerRequest

	// proseBytes is so much more than ClickHouse compresses at once that a block seldom holds a passage twice.
	proseBytes = 32 << 20
	vocabulary = 50_000
)

// step is one of the spans that every trace has. Its text is from half to one and a half times the sizes given.
type step struct {
	name, kind    string
	input, output int
}

const generation = "generation"

var steps = [spansPerTrace]step{
	{"answer-question", "span", 400, 400},
	{"plan", generation, 1800, 700},
	{"search-documents", "span", 300, 300},
	{"read-document", "span", 300, 300},
	{"draft", generation, 1800, 700},
	{"look-up-account", "span", 300, 300},
	{"check-policy", "span", 300, 300},
	{"revise", generation, 1800, 700},
}

var models = [...]string{"gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5"}

// workload is an endless numbered series of traces. All its text is written beforehand, and a span only picks
// passages, so making a request costs little more than copying it.
type workload struct {
	salt uint64
	// prose is ASCII that needs no escapes in JSON.
	prose string
}

func newWorkload(seed uint64) *workload {
	random := rand.New(rand.NewPCG(seed, 0))
	return &workload{salt: random.Uint64(), prose: writeProse(random)}
}

// writeProse makes sentences of invented words. As in a real language, their frequencies follow Zipf's law and the
// common ones are short, which is what compression and text indexes respond to.
func writeProse(random *rand.Rand) string {
	onsets := strings.Split(",b,c,d,f,g,h,l,m,n,p,r,s,t,v,w,th,st,pr,ch", ",")
	rimes := strings.Split("a,e,i,o,u,e,an,en,er,in,on,es,at,or,al,it", ",")
	words := make([]string, vocabulary)
	for rank := range words {
		for rarity := rank + 1; rarity > 0; rarity /= 40 {
			words[rank] += onsets[random.IntN(len(onsets))] + rimes[random.IntN(len(rimes))]
		}
	}
	ranks := rand.NewZipf(random, 1.1, 2, vocabulary-1)
	var prose strings.Builder
	prose.Grow(proseBytes + 1<<10)
	for prose.Len() < proseBytes {
		first := words[ranks.Uint64()]
		prose.WriteString(strings.ToUpper(first[:1]) + first[1:])
		for range 5 + random.IntN(20) {
			if random.IntN(12) == 0 {
				prose.WriteByte(',')
			}
			prose.WriteByte(' ')
			prose.WriteString(words[ranks.Uint64()])
		}
		prose.WriteString(". ")
	}
	return prose.String()
}

// scramble is the finalizer of SplitMix64. It is a bijection, so ids look random and never collide.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

type span struct {
	step
	id, parent    uint64
	traceID       [2]uint64
	user, session uint64
	model         string
	prompt, reply string
	start, end    time.Time
	// noUsage leaves a generation's tokens to be counted. It applies to OTLP.
	noUsage bool
}

// dropUsage also gives the span a model that the pipeline has a tokenizer for.
func (s *span) dropUsage() {
	s.noUsage = true
	s.model = "gpt-4o"
}

func (s *span) isRoot() bool { return s.parent == 0 }

// span returns step i of a trace that has just ended. Step 0 is the root.
func (w *workload) span(trace, i int, now time.Time) span {
	first := w.salt + uint64(trace)*spansPerTrace
	root := scramble(first)
	s := span{
		step: steps[i], id: scramble(first + uint64(i)), traceID: [2]uint64{scramble(^first), root},
		user: root % 5_000, session: root % 50_000, model: models[root%uint64(len(models))],
		start: now.Add(-spansPerTrace * time.Second), end: now,
	}
	if i > 0 {
		s.parent = root
		s.start = s.start.Add(time.Duration(i) * time.Second)
		s.end = s.start.Add(time.Duration(s.id % uint64(time.Second)))
	}
	s.prompt = passage(w.prose, s.id, s.input)
	s.reply = passage(w.prose, scramble(s.id), s.output)
	return s
}

func passage(prose string, choice uint64, size int) string {
	from := int(choice>>32) % (len(prose) - 2*size)
	return prose[from : from+size/2+int(uint32(choice))%size]
}

// group appends steps from to before to of each trace in group n. A whole group fills one request.
func (w *workload) group(spans []span, n, from, to int) []span {
	now := time.Now()
	for trace := n * tracesPerRequest; trace < (n+1)*tracesPerRequest; trace++ {
		for i := from; i < to; i++ {
			spans = append(spans, w.span(trace, i, now))
		}
	}
	return spans
}

func (w *workload) wholeGroup(n int) []span {
	return w.group(make([]span, 0, spansPerRequest), n, 0, spansPerTrace)
}

// joinedGroup is wholeGroup with each run of so many traces made one, under the root of the first.
func (w *workload) joinedGroup(n, traces int) []span {
	spans := w.wholeGroup(n)
	for i := range spans {
		trace := n*tracesPerRequest + i/spansPerTrace
		if s := &spans[i]; trace%traces > 0 {
			root := w.span(trace-trace%traces, 0, s.end)
			s.traceID = root.traceID
			s.user = root.user
			s.session = root.session
			s.parent = cmp.Or(s.parent, root.id)
		}
	}
	return spans
}

// lateRoots returns request n of a series in which the roots of so many groups come delay requests after the rest.
func (w *workload) lateRoots(n, groups, delay int, groupOf func(n int) int) []span {
	spans := make([]span, 0, spansPerRequest)
	if n < groups {
		spans = w.group(spans, groupOf(n), 1, spansPerTrace)
	}
	if n >= delay {
		spans = w.group(spans, groupOf(n-delay), 0, 1)
	}
	return spans
}

// lone returns a trace of one span, which is in no group.
func (w *workload) lone(n int) []span { return []span{w.span(-1-n, 0, time.Now())} }
