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

// httpStatusKey is where a gRPC answer, which is always a 200, leaves its HTTP status for the metrics.
const httpStatusKey = "httpStatus"

func (in *ingestion) exportGRPC(signal otlp.Signal) handler {
	return func(c *call) error {
		message, err := c.readMessage()
		if err != nil {
			return err
		}
		export, err := in.ingestOTLP(c, signal, message, false)
		if err != nil {
			return err
		}
		answerGRPC(c.Context, otlp.Reply(export, false))
		return nil
	}
}

func discardGRPC(c *call) error {
	c.discardBody()
	answerGRPC(c.Context, nil)
	return nil
}

// readMessage returns the one message of a call, decompressed.
func (c *call) readMessage() ([]byte, error) {
	// A frame has one byte that says whether the message is compressed, and four for its length.
	var frame [5]byte
	if _, err := io.ReadFull(c.Request.Body, frame[:]); err != nil {
		return nil, refuse(http.StatusBadRequest, "The call has no message.")
	}
	length := int64(binary.BigEndian.Uint32(frame[1:]))
	message, err := c.receive(io.LimitReader(c.Request.Body, length), length)
	if err != nil {
		return nil, err
	}
	if int64(len(message)) < length {
		return nil, refuse(http.StatusBadRequest, "The message ends too early.")
	}
	if frame[0] != 0 {
		return c.decompress(message, c.GetHeader("Grpc-Encoding"))
	}
	return message, nil
}

func answerGRPC(c *gin.Context, message []byte) {
	c.Header("Content-Type", "application/grpc")
	c.Header(http.TrailerPrefix+"Grpc-Status", "0")
	frame := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	_, _ = c.Writer.Write(append(frame, message...))
	c.Writer.Flush()
}

// replyGRPC answers with headers alone, as gRPC does for an error.
func replyGRPC(c *gin.Context, r *refusal) {
	c.Set(httpStatusKey, r.status)
	c.Header("Content-Type", "application/grpc")
	c.Header("Grpc-Status", strconv.FormatUint(grpcCode(r.status), 10))
	c.Header("Grpc-Message", url.PathEscape(r.message))
	c.AbortWithStatus(http.StatusOK)
}

// grpcCode keeps what a status tells an exporter: only UNAVAILABLE makes it send the request again.
func grpcCode(status int) uint64 {
	const (
		invalidArgument   = 3
		permissionDenied  = 7
		resourceExhausted = 8
		unimplemented     = 12
		unavailable       = 14
		unauthenticated   = 16
	)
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
