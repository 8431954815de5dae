package mask

import (
	"bytes"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// Pseudonym returns what stands for a project's user or session id.
//
// Masking would turn all users whose id is an address into one, whom nobody could find or erase. So where it changes
// a span's user or session, the span gets a pseudonym of the id that was sent.
type Pseudonym func(projectID, id string) string

// identityKeys are the attributes that take the pseudonyms.
type identityKeys struct{ user, session string }

var (
	// These outrank every other source of a span's user and session.
	spanIdentityKeys = identityKeys{"langfuse.user.id", "langfuse.session.id"}
	// These are the ones under which a batch event is shown.
	eventIdentityKeys = identityKeys{"user.id", "session.id"}
)

// conversationKey takes the pseudonym of a conversation id, which must keep its low rank.
const conversationKey = "gen_ai.conversation.id"

// addPseudonyms compares the masked traces with those that were sent, and adds pseudonyms to the masked.
func (m *Masker) addPseudonyms(sent, masked []otlp.Trace, keys identityKeys, request *Request) error {
	pseudonym := func(id string) string { return m.pseudonym(request.ProjectID, id) }
	payloads := make(map[string][]byte, len(sent))
	for _, trace := range sent {
		payloads[trace.ID] = trace.Payload
	}
	for i := range masked {
		trace := &masked[i]
		if bytes.Equal(trace.Payload, payloads[trace.ID]) {
			continue
		}
		originals, err := identitiesIn(payloads[trace.ID], request)
		if err != nil {
			return err
		}
		if len(originals) == 0 {
			continue
		}
		spans, err := decode(trace.Payload, request)
		if err != nil {
			return err
		}
		added := map[int]row.Map[string]{}
		for position := range spans {
			span := &spans[position]
			attributes := keys.pseudonyms(originals.next(span.SpanID), spanmap.IdentityOf(span), pseudonym)
			if attributes != nil {
				added[position] = attributes
			}
		}
		if len(added) > 0 {
			trace.AddAttributes(added)
		}
	}
	return nil
}

// decode reads spans as the processor will, so that an id is the text that would have been stored.
func decode(payload []byte, request *Request) ([]otlp.Span, error) {
	spans, err := otlp.Decode(payload)
	spanmap.DecodeMetadata(spans, request.Sender)
	return spans, err
}

// identities holds the identity of each span that has one, by span id. A span may have been sent more than once.
type identities map[string][]spanmap.Identity

func identitiesIn(payload []byte, request *Request) (identities, error) {
	spans, err := decode(payload, request)
	all := identities{}
	for i := range spans {
		if identity := spanmap.IdentityOf(&spans[i]); identity != (spanmap.Identity{}) {
			all[spans[i].SpanID] = append(all[spans[i].SpanID], identity)
		}
	}
	return all, err
}

// next returns the identity of the next copy of a span. That of the last copy stays for any further ones.
func (all identities) next(spanID string) spanmap.Identity {
	copies := all[spanID]
	if len(copies) == 0 {
		return spanmap.Identity{}
	}
	if len(copies) > 1 {
		all[spanID] = copies[1:]
	}
	return copies[0]
}

// pseudonyms returns the attributes for the ids that masking has changed. An id that is removed stays removed.
func (keys identityKeys) pseudonyms(sent, masked spanmap.Identity, pseudonym func(string) string) row.Map[string] {
	var attributes row.Map[string]
	changed := func(before, after string) bool { return before != "" && after != "" && before != after }
	if changed(sent.User, masked.User) {
		attributes.Set(keys.user, pseudonym(sent.User))
	}
	if changed(sent.Session, masked.Session) {
		key := keys.session
		if sent.Conversation && masked.Conversation {
			key = conversationKey
		}
		attributes.Set(key, pseudonym(sent.Session))
	}
	return attributes
}
