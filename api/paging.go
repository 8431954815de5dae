package api

import (
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"
)

// replyPage answers with the page of items that the parameters page and limit ask for.
func replyPage[T any](c *call, items []T, present func(T) any) error {
	page, err := intParameter(c, "page", 1, 1<<30)
	if err != nil {
		return err
	}
	limit, err := intParameter(c, "limit", 50, 100)
	if err != nil {
		return err
	}
	data := []any{}
	for _, item := range items[min((page-1)*limit, len(items)):min(page*limit, len(items))] {
		data = append(data, present(item))
	}
	c.JSON(http.StatusOK, gin.H{"data": data, "meta": gin.H{
		"page": page, "limit": limit, "totalItems": len(items), "totalPages": (len(items) + limit - 1) / limit,
	}})
	return nil
}

func intParameter(c *call, name string, fallback, most int) (int, error) {
	if c.Query(name) == "" {
		return fallback, nil
	}
	value, err := strconv.Atoi(c.Query(name))
	if err != nil || value < 1 || value > most {
		return 0, refuse(http.StatusBadRequest, "The parameter %s must be a whole number from 1 to %d.", name, most)
	}
	return value, nil
}
