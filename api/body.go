package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/nocopy"
)

const (
	// leastGrowth is the smallest step by which the buffer for a body of unknown length grows.
	leastGrowth = 16 << 10
	// maxJSONBytes bounds the body of a route that is not for ingestion.
	maxJSONBytes = 1 << 20
	// snappyStream starts snappy's framed form. Collectors have sent both that and the block form as "snappy".
	snappyStream = "\xff\x06\x00\x00sNaPpY"
)

// errOverLimit means that a reader has more than the call's maxBytes.
var errOverLimit = errors.New("over the limit on a body")

// readBody returns the request's body, decompressed.
func (c *call) readBody() ([]byte, error) {
	body, err := c.receive(c.Request.Body, c.Request.ContentLength)
	if err != nil {
		return nil, err
	}
	return c.decompress(body, c.GetHeader("Content-Encoding"))
}

// receive reads from the client. length is the number of bytes that the client has announced, or -1.
func (c *call) receive(from io.Reader, length int64) ([]byte, error) {
	body, err := c.readAll(from, length)
	switch {
	case err == nil:
		return body, nil
	case isRefusal(err):
		c.release()
		c.discardBody()
		return nil, err
	case errors.Is(err, errOverLimit):
		return nil, refuse(http.StatusRequestEntityTooLarge,
			"The request is larger than the limit of %d bytes.", c.maxBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(http.StatusRequestTimeout,
			"The request took longer than the limit of %s to send.", c.gate.limits.ReadTimeout)
	default:
		return nil, refuse(http.StatusBadRequest, "Failed to read request body")
	}
}

// readAll takes bytes from the budget as they come, so that a slow client holds little more than it has sent.
// expected is a guess at the length, or -1.
func (c *call) readAll(from io.Reader, expected int64) ([]byte, error) {
	if expected > int64(c.maxBytes) {
		return nil, errOverLimit
	}
	var body []byte
	for {
		if len(body) == cap(body) {
			size := c.nextBufferSize(len(body), int(expected))
			if err := c.holdBody(size - len(body)); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := from.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > c.maxBytes:
			return nil, errOverLimit
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil:
			return nil, err
		}
	}
}

// nextBufferSize doubles a full buffer. It stops one byte past the expected length, and again one byte past the
// limit, because that byte shows whether the end has come.
func (a allowance) nextBufferSize(current, expected int) int {
	if current <= expected {
		return min(max(2*current, a.firstRead), expected+1)
	}
	return min(max(2*current, min(leastGrowth, a.firstRead)), a.maxBytes+1)
}

// decompress undoes any encoding that the OpenTelemetry Collector can send.
func (c *call) decompress(body []byte, encoding string) ([]byte, error) {
	encoding = strings.ToLower(strings.TrimSpace(encoding))
	if encoding == "" || encoding == "identity" || encoding == "none" {
		return body, nil
	}
	defer c.freeBuffer(c.bufferBytes)
	var plain []byte
	err := c.compute(func() (err error) {
		plain, err = c.inflate(body, encoding)
		return err
	})
	switch {
	case err == nil || isRefusal(err):
		return plain, err
	case errors.Is(err, errOverLimit):
		return nil, refuse(http.StatusRequestEntityTooLarge,
			"The request is larger than the limit of %d bytes once it is decompressed.", c.maxBytes)
	default:
		return nil, refuse(http.StatusBadRequest, "Failed to decompress request body as %s", encoding)
	}
}

func (c *call) inflate(body []byte, encoding string) (_ []byte, err error) {
	compressed := bytes.NewReader(body)
	var plain io.Reader
	switch encoding {
	case "gzip", "x-gzip":
		plain, err = gzip.NewReader(compressed)
	case "deflate", "zlib":
		plain, err = zlib.NewReader(compressed)
	case "lz4":
		plain = lz4.NewReader(compressed)
	case "zstd":
		decoder, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(32<<20))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		plain = decoder
	case "snappy", "x-snappy-framed":
		if !bytes.HasPrefix(body, []byte(snappyStream)) {
			return c.inflateSnappyBlock(body)
		}
		plain = snappy.NewReader(compressed)
	default:
		err = refuse(http.StatusUnsupportedMediaType, "The encoding must be gzip, zstd, snappy, deflate or lz4.")
	}
	if err != nil {
		return nil, err
	}
	const usualRatio = 4
	return c.readAll(plain, int64(min(usualRatio*len(body), c.maxBytes)))
}

func (c *call) inflateSnappyBlock(block []byte) ([]byte, error) {
	size, _ := snappy.DecodedLen(block) // Decode reports a bad length.
	if size > c.maxBytes {
		return nil, errOverLimit
	}
	if err := c.holdBody(size); err != nil {
		return nil, err
	}
	return snappy.Decode(nil, block)
}

// parseJSON returns a value that shares the body's memory. Files saved on Windows start with a byte order mark.
func (c *call) parseJSON(body []byte) (jsonv.Value, error) {
	text := strings.TrimPrefix(nocopy.String(body), "\uFEFF")
	value, err := jsonv.ParseWithin(text, c.gate.limits.Nesting)
	switch {
	case errors.Is(err, jsonv.ErrTooMany):
		return value, errTooManyValues
	case errors.Is(err, jsonv.ErrTooDeep):
		return value, c.gate.limits.tooDeep()
	case err != nil:
		return value, refuse(http.StatusBadRequest, "Invalid JSON: %v", err)
	}
	return value, nil
}

// readJSON reads a small body.
func (c *call) readJSON() (jsonv.Value, error) {
	body, err := c.readBody()
	if err != nil {
		return jsonv.Value{}, err
	}
	if len(body) > maxJSONBytes {
		return jsonv.Value{}, refuse(http.StatusRequestEntityTooLarge,
			"The request is larger than this route's limit of %d bytes.", maxJSONBytes)
	}
	return c.parseJSON(body)
}

// discardBody lets the client finish sending. Otherwise it would see a broken pipe instead of the answer.
func (c *call) discardBody() {
	_, _ = io.CopyN(io.Discard, c.Request.Body, int64(c.maxBytes))
}
