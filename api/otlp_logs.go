package api

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

func (s *Server) prepareLogs(c *call, export *otlp.Export) (sub *submission, err error) {
	err = s.decoding(c, func() error {
		export.IdentifyLogs()
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.extractMedia(c, export)
	err = s.decoding(c, func() error {
		sub = s.addLogs(c, export)
		return nil
	})
	return sub, err
}

// addLogs files each trace's GenAI events for every entity that their spans may have become.
func (s *Server) addLogs(c *call, export *otlp.Export) *submission {
	sub := s.newSubmission(c)
	targets := s.Writes.Logs()
	for _, trace := range export.Traces {
		if !s.Sampling.Keep(c.project.ID, trace.ID) {
			sub.sampledOut += trace.Spans
			continue
		}
		sub.kept += trace.Spans
		if targets.Direct {
			sub.addPieces(avro.KindLogs, trace.ID, trace)
		}
		if targets.Legacy {
			for spanID, logs := range trace.BySpan() {
				sub.addPieces(avro.KindObservationLogs, spanmap.LegacyID(spanID), logs)
			}
		}
	}
	return sub
}
