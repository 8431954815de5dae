package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/tracefold/tracefold/internal/base/nocopy"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// firstRead is the most that is set aside for a body before the client has sent any of it.
const firstRead = 512 << 10

// readBody returns the request's body, decompressed.
func (s *Server) readBody(c *call) ([]byte, error) {
	body, err := s.readSent(c, c.Request.Body, c.Request.ContentLength)
	if err != nil {
		return nil, err
	}
	return s.decompress(c, body, c.GetHeader("Content-Encoding"))
}

// readSent reads what the client sends, which it says is length bytes, or -1 if it does not say.
func (s *Server) readSent(c *call, from io.Reader, length int64) ([]byte, error) {
	if length > int64(c.maxBytes) {
		return nil, c.tooLarge("")
	}
	body, err := s.readAll(c, from, int(length), "")
	if _, refused := errors.AsType[*refusal](err); err == nil || refused {
		return body, err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, refuse(http.StatusRequestTimeout, "The request took longer than the limit of %s to send.", s.Limits.ReadTimeout)
	}
	return nil, refuse(http.StatusBadRequest, "Failed to read request body")
}

// readAll takes bytes from the budget as they come, so that a slow client holds no more than it has sent.
func (s *Server) readAll(c *call, from io.Reader, expected int, what string) ([]byte, error) {
	var body []byte
	for {
		if len(body) == cap(body) {
			// One byte more shows whether the end has come.
			size := min(max(2*len(body), min(16<<10, c.firstRead)), c.maxBytes+1)
			if len(body) <= expected {
				size = min(max(size, c.firstRead), expected+1, c.maxBytes+1)
			}
			if err := c.hold(size - len(body)); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := from.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; len(body) > c.maxBytes {
			return nil, c.tooLarge(what)
		}
		if errors.Is(err, io.EOF) {
			return body, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// snappyStream starts snappy's framed form. Collectors have sent both that and the block form as "snappy".
const snappyStream = "\xff\x06\x00\x00sNaPpY"

// decompress undoes any encoding that the OpenTelemetry Collector can send.
func (s *Server) decompress(c *call, body []byte, encoding string) (plain []byte, err error) {
	const what = " once it is decompressed"
	var reader io.Reader
	switch encoding = strings.ToLower(strings.TrimSpace(encoding)); encoding {
	case "", "identity", "none":
		return body, nil
	case "gzip", "x-gzip":
		reader, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate", "zlib":
		reader, err = zlib.NewReader(bytes.NewReader(body))
	case "lz4":
		reader = lz4.NewReader(bytes.NewReader(body))
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(32<<20)); err == nil {
			defer decoder.Close()
			reader = decoder
		}
	case "snappy", "x-snappy-framed":
		if bytes.HasPrefix(body, []byte(snappyStream)) {
			reader = snappy.NewReader(bytes.NewReader(body))
		} else if size, _ := snappy.DecodedLen(body); size > c.maxBytes {
			err = c.tooLarge(what)
		} else if err = c.hold(size); err == nil {
			plain, err = snappy.Decode(nil, body)
		}
	default:
		return nil, refuse(http.StatusUnsupportedMediaType, "The encoding must be gzip, zstd, snappy, deflate or lz4.")
	}
	if err == nil && reader != nil {
		err = s.decoding(c, func() (err error) {
			plain, err = s.readAll(c, reader, 4*len(body), what)
			return err
		})
	}
	if _, refused := errors.AsType[*refusal](err); err == nil || refused {
		return plain, err
	}
	return nil, refuse(http.StatusBadRequest, "Failed to decompress request body as %s", encoding)
}

// parseJSON reads a body, whose memory the value shares. The byte order mark is that of files saved on Windows.
func (s *Server) parseJSON(body []byte) (jsonv.Value, error) {
	value, err := jsonv.ParseWithin(strings.TrimPrefix(nocopy.String(body), "\uFEFF"), s.Limits.Nesting)
	switch {
	case errors.Is(err, jsonv.ErrTooMany):
		return value, errTooManyValues
	case errors.Is(err, jsonv.ErrTooDeep):
		return value, s.tooDeep()
	case err != nil:
		return value, refuse(http.StatusBadRequest, "Invalid JSON: %v", err)
	}
	return value, nil
}

// readJSON reads the small body of a route that is not for ingestion.
func (s *Server) readJSON(c *call) (value jsonv.Value, err error) {
	const limit = 1 << 20
	body, err := s.readBody(c)
	if err != nil {
		return value, err
	}
	if len(body) > limit {
		return value, refuse(http.StatusRequestEntityTooLarge, "The request is larger than this route's limit of %d bytes.", limit)
	}
	return s.parseJSON(body)
}

func (s *Server) discardBody(c *call) {
	_, _ = io.CopyN(io.Discard, c.Request.Body, int64(c.maxBytes))
}
