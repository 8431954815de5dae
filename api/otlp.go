package api

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
	// expansion is how much larger than the limit on a request its spans may be once each has its resource and scope.
	expansion  = 2
	pieceBytes = 1 << 20
)

// otlpType returns the encoding of a request, or "".
func otlpType(c *gin.Context) string {
	switch sent := strings.ToLower(c.GetHeader("Content-Type")); {
	case strings.Contains(sent, protobufType) || strings.Contains(sent, "application/protobuf"):
		return protobufType
	case strings.Contains(sent, jsonType):
		return jsonType
	default:
		return ""
	}
}

// replyOTLP answers in the request's encoding. In protobuf that is a google.rpc.Status.
func replyOTLP(c *gin.Context, r *refusal) {
	if otlpType(c) != protobufType {
		replyJSON(c, r)
		return
	}
	status := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), grpcCode(r.status))
	c.Data(r.status, protobufType, protowire.AppendString(protowire.AppendTag(status, 2, protowire.BytesType), r.message))
}

// protocols are the labels under which each signal's items are counted.
var protocols = map[otlp.Signal]string{otlp.Traces: "otlp", otlp.Logs: "otlp_logs"}

func (s *Server) postOTLP(signal otlp.Signal) func(*call) error {
	return func(c *call) error {
		body, err := s.readBody(c)
		if err != nil {
			return err
		}
		encoding := otlpType(c.Context)
		if encoding == "" {
			return refuse(http.StatusBadRequest, "Invalid content type: it must be %s or %s", protobufType, jsonType)
		}
		reply, err := s.export(c, signal, body, encoding == jsonType)
		if err == nil {
			c.Data(http.StatusOK, encoding, reply)
		}
		return err
	}
}

// postMetrics discards metrics, so that an exporter that sends them to the same address logs no errors.
// It refuses only spans and logs, which would otherwise be lost without a sign.
func (s *Server) postMetrics(c *call) error {
	isProtobuf := otlpType(c.Context) == protobufType
	body, _ := s.readBody(c) // A body that cannot be read is discarded like any other.
	s.discardBody(c)
	err := s.decoding(c, func() error { return otlp.CheckSignal(body, !isProtobuf, otlp.Metrics) })
	if wrong, is := errors.AsType[*otlp.WrongSignalError](err); is {
		return wrongPath(wrong)
	}
	if isProtobuf {
		c.Data(http.StatusOK, protobufType, nil)
	} else {
		c.JSON(http.StatusOK, gin.H{})
	}
	return nil
}

func wrongPath(wrong *otlp.WrongSignalError) error {
	return refuse(http.StatusBadRequest, "This is an export of %[1]s. Send it to /api/public/otel/v1/%[1]s.", wrong.Sent)
}

// export stores the spans or the GenAI log events of a request, and returns the response.
func (s *Server) export(c *call, signal otlp.Signal, body []byte, asJSON bool) ([]byte, error) {
	var export *otlp.Export
	var sub *submission
	defer s.limitMasking(c, len(body))()
	err := s.decoding(c, func() (err error) {
		if export, err = s.split(signal, body, asJSON); err != nil {
			return err
		}
		s.events.WithLabelValues(protocols[signal], "refused").Add(float64(export.Rejected))
		if export.Discarded > 0 {
			s.events.WithLabelValues(protocols[signal], "discarded").Add(float64(export.Discarded))
		}
		if export.Refused() {
			return refuse(http.StatusBadRequest, "%s", export.Reason)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if export, err = s.maskSpans(c, export); err != nil {
		return nil, err
	}
	if signal == otlp.Logs {
		sub, err = s.prepareLogs(c, export)
	} else {
		sub, err = s.prepareSpans(c, export, len(body))
	}
	if err != nil {
		return nil, err
	}
	return otlp.Reply(export, asJSON), s.submit(c, sub, protocols[signal])
}

func (s *Server) prepareSpans(c *call, export *otlp.Export, size int) (sub *submission, err error) {
	s.extractMedia(c, export)
	err = s.decoding(c, func() (err error) {
		sub, err = s.addSpans(c, export, size)
		return err
	})
	return sub, err
}

func (s *Server) split(signal otlp.Signal, body []byte, asJSON bool) (export *otlp.Export, err error) {
	maxBytes := expansion * s.Limits.RequestBytes
	switch {
	case signal == otlp.Logs:
		export, err = otlp.SplitLogs(body, asJSON, maxBytes, spanmap.IsContentEvent)
	case asJSON:
		export, err = otlp.SplitJSON(body, maxBytes)
	default:
		export, err = otlp.SplitProto(body, maxBytes)
	}
	if wrong, is := errors.AsType[*otlp.WrongSignalError](err); is {
		return nil, wrongPath(wrong)
	}
	switch {
	case errors.Is(err, otlp.ErrTooLarge):
		return nil, s.expandsTooFar(err)
	case errors.Is(err, jsonv.ErrTooMany):
		return nil, errTooManyValues
	case err != nil:
		return nil, badRequest(err)
	case slices.ContainsFunc(export.Traces, func(t otlp.Trace) bool { return t.Nests(s.Limits.Nesting) }):
		return nil, s.tooDeep()
	}
	return export, nil
}

func (s *Server) expandsTooFar(err error) error {
	return refuse(http.StatusRequestEntityTooLarge, "%v (the limit is %d bytes)", err, expansion*s.Limits.RequestBytes)
}

// addSpans files each trace's spans for the tables that the write path names.
func (s *Server) addSpans(c *call, export *otlp.Export, size int) (*submission, error) {
	sub := s.newSubmission(c)
	sub.object.Expect(size)
	version := langfuseHeader(c.Request, "x-langfuse-ingestion-version")
	if err := writemode.CheckIngestionVersion(version); err != nil {
		return nil, badRequest(err)
	}
	path, targets := s.Writes.OTLP(writemode.Client{
		SDKName: langfuseHeader(c.Request, "x-langfuse-sdk-name"), SDKVersion: c.SDKVersion,
		IngestionVersion: version, OrgCreated: c.project.Organization.CreatedAt,
	}, export)
	s.paths.WithLabelValues(string(path)).Inc()

	kept, sampledOut := 0, 0
	for _, trace := range export.Traces {
		if !s.Sampling.Keep(c.project.ID, trace.ID) {
			sampledOut += trace.Spans
			continue
		}
		kept += trace.Spans
		if targets.Direct {
			sub.addPieces(avro.KindSpans, trace.ID, trace)
		}
		if targets.Legacy {
			events, err := legacyEvents(trace, sub)
			if err != nil {
				return nil, refuse(http.StatusBadRequest, "A span cannot be stored in the legacy tables: %v", err)
			}
			s.addEvents(sub, events, targets.Staging)
		}
	}
	sub.kept, sub.sampledOut = kept, sampledOut
	return sub, nil
}

// addPieces cuts a large trace into pieces, so that the processor can take other keys in between.
// Each piece arrives a microsecond after the last, because of two copies of a span the later one stands.
func (sub *submission) addPieces(kind, entityID string, trace otlp.Trace) {
	arrival := sub.arrival
	for piece, weight := range trace.Pieces(pieceBytes) {
		p := sub.point(kind, entityID, piece.Spans, false)
		p.Arrival, p.Expanded = arrival, int64(weight)
		arrival++
		sub.object.Add(p, piece.Payload)
	}
}

// legacyEvents turns a trace's spans into events of the batch API, which are merged under their own keys.
func legacyEvents(trace otlp.Trace, sub *submission) ([]batch.Accepted, error) {
	spans, err := otlp.Decode(trace.Payload)
	if err != nil {
		return nil, fmt.Errorf("decode: %w", err)
	}
	spanmap.DecodeMetadata(spans, sub.Attribution)
	var events []batch.Accepted
	for _, event := range spanmap.Legacy(spans, sub.arrival) {
		accepted, err := batch.Accept(event, batch.Rules{})
		if err != nil {
			return nil, err
		}
		events = append(events, accepted)
	}
	return events, nil
}
