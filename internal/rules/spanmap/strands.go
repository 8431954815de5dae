package spanmap

import (
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// strands is Strands Agents, which follows the GenAI conventions but counts the time to the first token in
// milliseconds where they have seconds.
var strands = convention{completionStart: rules{{30, strandsFirstToken}}}

var serverFirstTokenInMillis = waited(time.Millisecond, serverFirstTokenKey)

func strandsFirstToken(s *span) jsonv.Value {
	if s.find(serverFirstTokenKey) == nil {
		return jsonv.Value{}
	}
	system := s.firstSet("gen_ai.provider.name", "gen_ai.system").Str()
	if system != "strands-agents" && !strings.HasPrefix(s.Scope.Name, "strands") {
		return jsonv.Value{}
	}
	return serverFirstTokenInMillis(s)
}
