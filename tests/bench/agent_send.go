package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	agentTenants = 20
	// agentTurns are the requests of one process, which bring about 195 spans.
	agentTurns = 30
	// agentSenders is the number of small requests under way at full rate.
	agentSenders = 64
)

// transport delivers the spans of one turn.
type transport func(context.Context, *tenant, []agentSpan) error

// fleet is agent processes that send their requests in turn.
type fleet struct {
	processes []*agentProcess
	requests  int
	transport transport
}

// newFleet shares processes out by Zipf's law: the tenant of rank r has 1/r as many as the first.
func (w *workload) newFleet(tenants []*tenant, processes, turns int, s shape) *fleet {
	var total float64
	for rank := range tenants {
		total += 1 / float64(rank+1)
	}
	f := &fleet{requests: processes * turns, transport: asProtobuf}
	var share float64
	for rank, t := range tenants {
		share += 1 / float64(rank+1) / total
		for float64(len(f.processes))+0.5 < share*float64(processes) {
			p := w.newAgentProcess(len(f.processes), rank, turns, s)
			p.tenant = t
			f.processes = append(f.processes, p)
		}
	}
	// Otherwise one tenant would send after another.
	mixer := f.processes[0].random
	mixer.Shuffle(processes, func(i, j int) { f.processes[i], f.processes[j] = f.processes[j], f.processes[i] })
	return f
}

// send sends request n. The acknowledgement is timed from due.
func (f *fleet) send(ctx context.Context, n int, due time.Time) (*tenant, []agentSpan, error) {
	p := f.processes[n%len(f.processes)]
	p.mu.Lock()
	defer p.mu.Unlock()
	spans := p.turn()
	if err := f.transport(ctx, p.tenant, spans); err != nil {
		return nil, nil, err
	}
	p.tenant.acks.add(time.Since(due))
	for _, s := range spans {
		p.tenant.record(s.span)
	}
	return p.tenant, spans, nil
}

// agentBurst sends all of a fleet's requests at full rate, and waits until each span has its root's fields.
func (inst *installation) agentBurst(ctx context.Context, f *fleet) error {
	if err := f.sendAll(ctx); err != nil {
		return err
	}
	return inst.await(ctx, completeSpans, inst.spans())
}

func (f *fleet) sendAll(ctx context.Context) error {
	return each(ctx, f.requests, agentSenders, func(ctx context.Context, n int) error {
		_, _, err := f.send(ctx, n, time.Now())
		return err
	})
}

func asProtobuf(ctx context.Context, t *tenant, spans []agentSpan) error {
	_, err := t.post(ctx, tracesPath, protobuf, http.StatusOK, func(b *body) { b.agentSpans(spans) })
	return err
}

func asJSON(ctx context.Context, t *tenant, spans []agentSpan) error {
	_, err := t.post(ctx, tracesPath, "application/json", http.StatusOK, func(b *body) { b.agentJSON(spans) })
	return err
}

// asLogEvents sends the messages first, as logs, and then the spans without them.
func asLogEvents(ctx context.Context, t *tenant, spans []agentSpan) error {
	_, err := t.post(ctx, "/api/public/otel/v1/logs", protobuf, http.StatusOK, func(b *body) { b.agentLogs(spans) })
	if err != nil {
		return err
	}
	for i := range spans {
		spans[i].messages = nil
	}
	return asProtobuf(ctx, t, spans)
}

// overGRPC makes each call as what it is on the wire: a POST over HTTP/2, of a message behind a flag and its length.
func overGRPC(address string) transport {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	http2 := &http.Client{Timeout: stallTimeout, Transport: &http.Transport{Protocols: &protocols}}
	url := "http://" + address + "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
	return func(ctx context.Context, t *tenant, spans []agentSpan) error {
		const prefix = 5
		b := body{make([]byte, prefix)}
		b.agentSpans(spans)
		binary.BigEndian.PutUint32(b.bytes[1:], uint32(len(b.bytes)-prefix))
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(b.bytes))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/grpc")
		request.SetBasicAuth(t.PublicKey, t.SecretKey)
		response, err := http2.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if _, err = io.Copy(io.Discard, response.Body); err == nil && response.Trailer.Get("Grpc-Status") != "0" {
			return fmt.Errorf("refused over gRPC: %s", response.Header.Get("Grpc-Message"))
		}
		return err
	}
}
