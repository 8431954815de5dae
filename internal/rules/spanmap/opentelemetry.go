package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

// openTelemetry is the span's own fields and the general semantic conventions. Its last rules always answer.
var openTelemetry = convention{
	kind: rules{{1000, func(*span) jsonv.Value { return answer(typeSpan) }}},
	name: rules{{1000, func(s *span) jsonv.Value { return answer(s.Name) }}},
	level: rules{
		{20, func(s *span) jsonv.Value { return answerIf(s.Failed, levelError) }},
		{1000, func(*span) jsonv.Value { return answer(levelDefault) }},
	},
	statusMessage: rules{{20, func(s *span) jsonv.Value { return answer(s.StatusMessage) }}},
	environment:   rules{{20, onSpanOrResource("deployment.environment.name", "deployment.environment")}},
	version:       rules{{20, func(s *span) jsonv.Value { return s.resource.firstSet("service.version") }}},
	user: rules{
		{20, truthy("user.id")},
		{58, truthy("enduser.id", "enduser.pseudo.id")},
		{70, onResource("user.id")},
		{80, onSpanOrResource("user.name")},
	},
	session: rules{
		{20, truthy("session.id")},
		{70, onResource("session.id")},
	},
}
