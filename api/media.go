package api

import (
	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/otlp"
)

func (*Server) mediaRoutes(*gin.RouterGroup) {}

func (*Server) extractMedia(*call, *otlp.Export) {}
