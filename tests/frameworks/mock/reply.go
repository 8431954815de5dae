package mock

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"time"
)

type object = map[string]any

// with returns a copy of base that has the changes.
func with(base, changes object) object {
	changed := maps.Clone(base)
	maps.Copy(changed, changes)
	return changed
}

// answerPieces are the two pieces in which Answer is streamed.
var answerPieces = []string{Answer[:len(Answer)/2], Answer[len(Answer)/2:]}

func writeJSON(w http.ResponseWriter, body object) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // A client that has gone fails by itself.
}

// writeStream sends server-sent events, and pauses before the last. An event that has a "type" is named after it.
func writeStream(w http.ResponseWriter, events []object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for i, event := range events {
		if i == len(events)-1 {
			_ = http.NewResponseController(w).Flush()
			time.Sleep(Latency)
		}
		name, named := event["type"]
		if named {
			_, _ = fmt.Fprintf(w, "event: %s\n", name)
		}
		data, _ := json.Marshal(event) // Events hold only texts, numbers, lists and objects.
		_, _ = fmt.Fprintf(w, "data: %s\n\n", data)
	}
}
