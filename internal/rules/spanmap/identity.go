package spanmap

import "github.com/tracefold/tracefold/internal/rules/otlp"

// Identity is the user and the session that Map gives a span.
type Identity struct {
	User, Session string
	// Conversation is as in Mapped.
	Conversation bool
}

// IdentityOf returns the user and the session of a span. It is far cheaper than Map.
func IdentityOf(source *otlp.Span) Identity {
	s := newSpan(source, 0)
	return Identity{text(known.user.first(s)), text(known.session.first(s)), s.hasOnlyConversation()}
}
