package api

import (
	"encoding/binary"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// meantStatus is the key under which a gRPC answer, which is always a 200, leaves its HTTP status for the metrics.
const meantStatus = "meantStatus"

// GRPCHandler returns OTLP over gRPC, for a server that speaks HTTP/2. A unary call is a POST with one framed
// message, so it goes through the same authentication, limits and decompression as any other request.
func (s *Server) GRPCHandler() http.Handler {
	router := s.router()
	router.NoRoute(func(c *gin.Context) {
		replyGRPC(c, refuse(http.StatusNotFound, "Only traces, logs and metrics can be exported."))
	})
	const collector = "/opentelemetry.proto.collector."
	exports := func(signal otlp.Signal) gin.HandlerFunc {
		return s.route(secretKey, replyGRPC, s.withinQuota(s.exportGRPC(signal)))
	}
	router.POST(collector+"trace.v1.TraceService/Export", exports(otlp.Traces))
	router.POST(collector+"logs.v1.LogsService/Export", exports(otlp.Logs))
	router.POST(collector+"metrics.v1.MetricsService/Export", s.route(secretKey, replyGRPC, func(c *call) error {
		s.discardBody(c)
		answerGRPC(c.Context, nil)
		return nil
	}))
	return router
}

func (s *Server) exportGRPC(signal otlp.Signal) func(*call) error {
	return func(c *call) error {
		message, err := s.readMessage(c)
		if err != nil {
			return err
		}
		reply, err := s.export(c, signal, message, false)
		if err == nil {
			answerGRPC(c.Context, reply)
		}
		return err
	}
}

// readMessage returns the one message of a call, decompressed.
func (s *Server) readMessage(c *call) ([]byte, error) {
	var frame [5]byte
	if _, err := io.ReadFull(c.Request.Body, frame[:]); err != nil {
		return nil, refuse(http.StatusBadRequest, "The call has no message.")
	}
	length := int64(binary.BigEndian.Uint32(frame[1:]))
	message, err := s.readSent(c, io.LimitReader(c.Request.Body, length), length)
	if err != nil {
		return nil, err
	}
	if int64(len(message)) < length {
		return nil, refuse(http.StatusBadRequest, "The message ends too early.")
	}
	if compressed := frame[0] != 0; compressed {
		return s.decompress(c, message, c.GetHeader("Grpc-Encoding"))
	}
	return message, nil
}

func answerGRPC(c *gin.Context, message []byte) {
	c.Header("Content-Type", "application/grpc")
	c.Header(http.TrailerPrefix+"Grpc-Status", "0")
	_, _ = c.Writer.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
	c.Writer.Flush()
}

// replyGRPC answers with headers alone, as gRPC does for an error.
func replyGRPC(c *gin.Context, r *refusal) {
	c.Set(meantStatus, r.status)
	c.Header("Content-Type", "application/grpc")
	c.Header("Grpc-Status", strconv.FormatUint(grpcCode(r.status), 10))
	c.Header("Grpc-Message", url.PathEscape(r.message))
	c.AbortWithStatus(http.StatusOK)
}

// grpcCode keeps what a status tells an exporter: only UNAVAILABLE makes it send the request again.
func grpcCode(status int) uint64 {
	const invalidArgument, permissionDenied, resourceExhausted, unimplemented, unavailable, unauthenticated = 3, 7, 8, 12, 14, 16
	switch status {
	case http.StatusUnauthorized:
		return unauthenticated
	case http.StatusForbidden:
		return permissionDenied
	case http.StatusRequestEntityTooLarge:
		return resourceExhausted
	case http.StatusNotFound, http.StatusUnsupportedMediaType:
		return unimplemented
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return unavailable
	default:
		return invalidArgument
	}
}
