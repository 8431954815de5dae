package engine

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

// watchInterval is far below old_parts_lifetime, the time for which the sources of a merge are kept.
const watchInterval = time.Second

// watchWrites kills an engine that has ignored a failed write. It is for the platforms on which writes are not guarded.
// When the engine starts again, it sets damaged parts aside and takes their sources back into use.
func (s *Server) watchWrites(ctx context.Context) {
	const query = "SELECT 'failed' FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'"
	for pace.Sleep(ctx, watchInterval) {
		current := s.process.Load()
		if answer, _ := s.cfg.query(ctx, query); strings.HasPrefix(answer, "failed") {
			s.cfg.Log.Error("embedded ClickHouse could not write to its disk; ending it so that it checks its parts")
			current.kill()
		}
	}
}

// query returns the engine's answer, and whether it was the engine that answered and with success.
func (c Config) query(ctx context.Context, text string) (answer string, ok bool) {
	address := fmt.Sprintf("http://%s/?database=%s&query=%s", loopback(c.HTTPPort), Database, url.QueryEscape(text))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", false
	}
	request.SetBasicAuth(User, c.Password)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	response, err := client.Do(request)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fromEngine := response.Header.Get("X-ClickHouse-Query-Id") != ""
	return string(body), err == nil && fromEngine && response.StatusCode == http.StatusOK
}
