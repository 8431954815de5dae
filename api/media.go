package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/media"
)

// isoTime is how the answers write a time.
const isoTime = "2006-01-02T15:04:05.000Z"

func (s *Server) mediaRoutes(public *gin.RouterGroup) {
	if s.Postgres != nil {
		toLangfuse := s.route(secretKey, replyJSON, func(*call) error { return catalog.ErrLangfuseOwns })
		public.POST("/media", toLangfuse)
		public.Any("/media/:id", toLangfuse)
		return
	}
	public.POST("/media", s.route(secretKey, replyJSON, s.postMedia))
	public.PATCH("/media/:id", s.route(secretKey, replyJSON, s.patchMedia))
	public.GET("/media/:id", s.route(secretKey, replyJSON, s.getMedia))

	public.PUT("/media/:id/content", s.signed(http.MethodPut, s.putContent))
	public.Match([]string{http.MethodGet, http.MethodHead}, "/media/:id/content", s.signed(http.MethodGet, s.getContent))
}

// mediaRefusal turns the errors that are the client's into answers, and returns any other as it is.
func mediaRefusal(err error) error {
	switch {
	case errors.Is(err, media.ErrUnknown), errors.Is(err, media.ErrNotUploaded):
		return refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, media.ErrCollision):
		return refuse(http.StatusConflict, "%v", err)
	case errors.Is(err, media.ErrDenied):
		return refuse(http.StatusForbidden, "%v", err)
	case errors.Is(err, media.ErrMismatch):
		return badRequest(err)
	default:
		return err
	}
}

func (s *Server) postMedia(c *call) error {
	body, err := s.readJSON(c)
	if err != nil {
		return err
	}
	upload, err := s.Media.ParseUpload(c.project.ID, body)
	if err != nil {
		return badRequest(err)
	}
	ctx, cancel := context.WithTimeout(c.Request.Context(), storeTimeout)
	defer cancel()
	url, err := s.Media.Announce(ctx, upload, clientOrigin(c.Request))
	if err != nil {
		return mediaRefusal(err)
	}
	reply := gin.H{"mediaId": upload.Hash.ID(), "uploadUrl": nil}
	if url != "" {
		reply["uploadUrl"] = url
	}
	c.PureJSON(http.StatusCreated, reply)
	return nil
}

// patchMedia takes a client's report only as the moment to look at what has arrived.
func (s *Server) patchMedia(c *call) error {
	body, err := s.readJSON(c)
	if err != nil {
		return err
	}
	if err := media.CheckReport(body); err != nil {
		return badRequest(err)
	}
	ctx, cancel := context.WithTimeout(c.Request.Context(), storeTimeout)
	defer cancel()
	if _, err := s.Media.Find(ctx, c.project.ID, c.Param("id")); err != nil && !errors.Is(err, media.ErrNotUploaded) {
		return mediaRefusal(err)
	}
	c.JSON(http.StatusOK, gin.H{"message": "OK"})
	return nil
}

func (s *Server) getMedia(c *call) error {
	ctx, cancel := context.WithTimeout(c.Request.Context(), storeTimeout)
	defer cancel()
	medium, err := s.Media.Find(ctx, c.project.ID, c.Param("id"))
	if err != nil {
		return mediaRefusal(err)
	}
	url, expires, err := s.Media.DownloadURL(c.Request.Context(), medium, clientOrigin(c.Request))
	if err != nil {
		return err
	}
	c.Header("Cache-Control", "no-store")
	c.PureJSON(http.StatusOK, gin.H{
		"mediaId": medium.ID, "contentType": medium.ContentType, "contentLength": medium.Size,
		"uploadedAt": medium.UploadedAt.Format(isoTime), "url": url, "urlExpiry": expires.Format(isoTime),
	})
	return nil
}
