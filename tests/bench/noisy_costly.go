package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"strings"
	"time"
)

// These neighbours send few bytes that cost much.
const (
	months = 1000

	endlessSpans           = 300_000
	endlessSpansPerRequest = 1000

	tinyValueRequests   = 16
	tinyValuesInRequest = 3_900_000

	largeGenerations     = 200
	largeGenerationBytes = 256 << 10

	costlySenders = 4
)

// tinySpan returns the root of trace n, with next to no text.
func (w *workload) tinySpan(n int, end time.Time) span {
	s := w.span(n, 0, end)
	s.prompt = "question"
	s.reply = "answer"
	return s
}

// moveUnder makes a span the child of another trace's root.
func (s *span) moveUnder(root span) {
	s.traceID = root.traceID
	s.parent = root.id
	s.user = root.user
	s.session = root.session
}

// monthlySpans returns a trace of one span for each month from February 1970 on.
func (h *neighbourhood) monthlySpans() []span {
	spans := make([]span, h.scaled(months))
	for i := range spans {
		spans[i] = h.tinySpan(i, time.Date(1970, time.February+time.Month(i), 15, 0, 0, 0, 0, time.UTC))
	}
	return spans
}

func (h *neighbourhood) manyMonths(ctx context.Context) error {
	if err := h.export(ctx, h.monthlySpans(), false); err != nil {
		return err
	}
	return h.awaitOwnSpans(ctx)
}

func (h *neighbourhood) manyMonthsInATrace(ctx context.Context) error {
	spans := h.monthlySpans()
	for i := 1; i < len(spans); i++ {
		spans[i].moveUnder(spans[0])
	}
	if err := h.export(ctx, spans, false); err != nil {
		return err
	}
	return h.awaitOwnSpans(ctx)
}

func (h *neighbourhood) manyMonthsInBatch(ctx context.Context) error {
	spans := h.monthlySpans()
	if err := insist(ctx, func() error { return h.first.ingest(ctx, spans) }); err != nil {
		return err
	}
	return h.awaitOwnSpans(ctx)
}

// endlessTrace sends the root once all other spans are stored. Only the root names the user, so each is written again.
func (h *neighbourhood) endlessTrace(ctx context.Context) error {
	root := h.tinySpan(0, time.Now())
	requests := h.scaled(endlessSpans / endlessSpansPerRequest)
	err := each(ctx, requests, costlySenders, func(ctx context.Context, n int) error {
		spans := make([]span, endlessSpansPerRequest)
		for i := range spans {
			spans[i] = h.tinySpan(1+n*endlessSpansPerRequest+i, time.Now())
			spans[i].moveUnder(root)
		}
		return h.export(ctx, spans, true)
	})
	if err != nil {
		return err
	}
	if err := h.await(ctx, h.ownRows(), h.first.spans()); err != nil {
		return err
	}
	if err := h.export(ctx, []span{root}, true); err != nil {
		return err
	}
	return h.awaitOwnSpans(ctx)
}

// tinyValues sends requests of 8 KB, each of which unzips to a span whose input is millions of zeros.
func (h *neighbourhood) tinyValues(ctx context.Context) error {
	zeros := strings.Repeat("0,", tinyValuesInRequest-1) + "0"
	err := each(ctx, h.scaled(tinyValueRequests), costlySenders, func(ctx context.Context, n int) error {
		s := h.tinySpan(n, time.Now())
		var plain body
		plain.events([]span{s}, func(b *body, s *span) {
			b.create(s)
			b.event(s.kind, "-update", s, s.end)
			b.text(`,"input":[`, zeros, `],"endTime":"`)
			b.time(s.end)
			b.text(`"}},`)
		})
		if err := insist(ctx, func() error { return h.first.ingestZipped(ctx, plain.bytes) }); err != nil {
			return err
		}
		h.first.record(s)
		return nil
	})
	if err != nil {
		return err
	}
	return h.awaitOwnSpans(ctx)
}

func (t *tenant) ingestZipped(ctx context.Context, plain []byte) error {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write(plain) // A buffer takes every write.
	_ = zipper.Close()
	request, err := t.newRequest(ctx, http.MethodPost, ingestionPath, "application/json", zipped.Bytes())
	if err != nil {
		return err
	}
	request.Header.Set("Content-Encoding", "gzip")
	return allAccepted(exchange(request, http.StatusMultiStatus))
}

func (h *neighbourhood) generationsWithoutUsage(ctx context.Context) error {
	err := each(ctx, h.scaled(largeGenerations), costlySenders, func(ctx context.Context, n int) error {
		s := h.tinySpan(n, time.Now())
		s.kind = generation
		s.prompt = passage(h.prose, s.id, largeGenerationBytes)
		s.reply = passage(h.prose, scramble(s.id), largeGenerationBytes)
		s.dropUsage()
		return h.export(ctx, []span{s}, false)
	})
	if err != nil {
		return err
	}
	return h.await(ctx, h.ownRows()+" AND usage_details['input'] > 0", h.first.spans())
}
