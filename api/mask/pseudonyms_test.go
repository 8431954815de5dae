package mask

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// alias is a pseudonym that tells ids apart by their lengths.
func alias(_, id string) string { return fmt.Sprint("alias-", len(id)) }

func TestMaskedUsersAndSessionsStayApart(t *testing.T) {
	attribute := func(key, value string) string {
		return fmt.Sprintf(`"attributes":[{"key":%q,"value":{"stringValue":%q}}]`, key, value)
	}
	var spans []string
	for i, own := range []string{
		attribute("user.id", "bo@shop.example"),
		attribute("traceloop.association.properties.user_id", "carmen@shop.example"),
		attribute("user.id", "customer-7"),
		attribute("session.id", "chat of bo@shop.example"),
		attribute("gen_ai.conversation.id", "bo@shop.example"),
	} {
		spans = append(spans, fmt.Sprintf(`{"traceId":"t","spanId":"s%d",%s}`, i, own))
	}
	export := must(otlp.SplitJSON(fmt.Appendf(nil,
		`{"resourceSpans":[{"resource":{%s},"scopeSpans":[{"spans":[%s]}]}]}`,
		attribute("user.id", "ann@shop.example"), strings.Join(spans, ",")), roomy))

	payload := must(newMasker(nil, usualRules).Spans(t.Context(), newRequest(), export)).Traces[0].Payload
	var got []spanmap.Identity
	for _, span := range must(otlp.Decode(payload)) {
		got = append(got, spanmap.IdentityOf(&span))
	}
	want := []spanmap.Identity{
		{User: "alias-15"}, {User: "alias-19"}, {User: "customer-7"},
		{User: "alias-16", Session: "alias-23"}, {User: "alias-16", Session: "alias-15", Conversation: true},
	}
	if !slices.Equal(got, want) || strings.Contains(string(payload), "shop.example") {
		t.Errorf("got %+v in %q", got, payload)
	}
}
