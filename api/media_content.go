package api

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/pipeline/media"
)

// slowestTransfer, in bytes a second, sets how much longer than other requests a medium may take.
const slowestTransfer = 128 << 10

// signed wraps a handler whose URL is its credential.
func (s *Server) signed(method string, handle func(context.Context, *gin.Context, media.Grant) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		err := mediaRefusal(s.transfer(c, method, handle))
		if err == nil {
			return
		}
		refused, ok := errors.AsType[*refusal](err)
		if !ok {
			s.Log.Warn("cannot serve a request", "route", c.FullPath(), "error", err)
			refused = refuse(http.StatusServiceUnavailable, "The media store did not answer. Send the request again.")
		}
		if refused.status == http.StatusServiceUnavailable {
			c.Header("Retry-After", "2")
		}
		replyJSON(c, refused)
	}
}

func (s *Server) transfer(c *gin.Context, method string, handle func(context.Context, *gin.Context, media.Grant) error) error {
	admitting, cancel := context.WithTimeout(c.Request.Context(), storeTimeout)
	defer cancel()
	grant, err := s.Media.Admit(admitting, method, c.Param("id"), c.Request.URL.Query())
	if err != nil {
		return err
	}
	if _, exists, err := find(s, s.Catalog.Projects, grant.ProjectID); !exists {
		return cmp.Or(err, media.ErrUnknown)
	}
	deadline := time.Now().Add(s.Limits.ReadTimeout + time.Duration(grant.Size/slowestTransfer)*time.Second)
	connection := http.NewResponseController(c.Writer)
	if err := errors.Join(connection.SetReadDeadline(deadline), connection.SetWriteDeadline(deadline.Add(2*storeTimeout))); err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(c.Request.Context(), deadline.Add(storeTimeout))
	defer cancel()
	return handle(ctx, c, grant)
}

func (s *Server) putContent(ctx context.Context, c *gin.Context, grant media.Grant) error {
	if err := s.checkDisk(); err != nil {
		return err
	}
	if length := c.Request.ContentLength; length >= 0 && length != grant.Size {
		return refuse(http.StatusBadRequest, "%v: its Content-Length must be %d", media.ErrMismatch, grant.Size)
	}
	err := s.Media.Receive(ctx, grant, c.GetHeader("Content-Type"), c.Request.Body)
	if err == nil {
		c.Status(http.StatusOK)
	}
	return err
}

func (s *Server) getContent(ctx context.Context, c *gin.Context, grant media.Grant) error {
	file, err := s.Media.Open(ctx, grant)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	contentType, disposition := media.Presentation(grant.ID, grant.ContentType)
	c.Header("Content-Type", contentType)
	c.Header("Content-Disposition", disposition)
	c.Header("Content-Security-Policy", "default-src 'none'; sandbox")
	c.Header("Cache-Control", "private")
	c.Header("ETag", `"`+grant.ID+`"`)
	http.ServeContent(c.Writer, c.Request, "", time.Time{}, file)
	return nil
}

// clientOrigin returns the address that a client used, as proxies report it. A client that lies here misleads only itself.
func clientOrigin(r *http.Request) string {
	first := func(header string) string {
		value, _, _ := strings.Cut(r.Header.Get(header), ",")
		return strings.TrimSpace(value)
	}
	forwarded := map[string]string{}
	for pair := range strings.SplitSeq(first("Forwarded"), ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		forwarded[strings.ToLower(name)] = strings.Trim(value, `"`)
	}
	origin := url.URL{Scheme: "http", Host: cmp.Or(forwarded["host"], first("X-Forwarded-Host"), r.Host), Path: first("X-Forwarded-Prefix")}
	if strings.EqualFold(cmp.Or(forwarded["proto"], first("X-Forwarded-Proto")), "https") {
		origin.Scheme = "https"
	}
	if port := first("X-Forwarded-Port"); port != "" && port != "80" && port != "443" && origin.Port() == "" {
		origin.Host = net.JoinHostPort(origin.Hostname(), port)
	}
	return origin.String()
}
