// Package sampling decides which traces of a project are kept. It keeps the same ones as Langfuse does.
package sampling

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Rates holds, by project id, the share of traces to keep. The zero value keeps everything.
type Rates map[string]float64

// Parse reads a list of the form "projectId:rate,...", with each rate from 0 to 1.
func Parse(setting string) (Rates, error) {
	rates := Rates{}
	for entry := range strings.SplitSeq(setting, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		project, number, found := strings.Cut(entry, ":")
		if project = strings.TrimSpace(project); !found || project == "" {
			return nil, fmt.Errorf("sampling entry %q is not of the form projectId:rate", entry)
		}
		rate, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err != nil || math.IsNaN(rate) || rate < 0 || rate > 1 {
			return nil, fmt.Errorf("sampling entry %q: the rate must be a number from 0 to 1, such as 0.25", entry)
		}
		if _, repeated := rates[project]; repeated {
			return nil, fmt.Errorf("sampling entry %q: the project is listed twice", entry)
		}
		rates[project] = rate
	}
	return rates, nil
}

// Keep reports whether the trace is kept. What names no trace is always kept.
func (r Rates) Keep(projectID, traceID string) bool {
	rate, listed := r[projectID]
	if !listed || traceID == "" || rate >= 1 {
		return true
	}
	sum := sha256.Sum256([]byte(traceID))
	return float64(binary.BigEndian.Uint32(sum[:]))/math.MaxUint32 < rate
}
