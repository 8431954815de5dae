package spanmap

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func TestMetadataIsDecodedForTheSDKsThatEncodeIt(t *testing.T) {
	for _, test := range []struct {
		language, scope, version string
		sender                   row.Attribution
		decoded                  bool
	}{
		{"python", "langfuse-sdk", "5.0.0b1", row.Attribution{}, true},
		{"nodejs", "langfuse-sdk", "6.1.1", row.Attribution{}, true},
		{"python", "openai", "0.3", row.Attribution{SDKName: "python", SDKVersion: "5.4.0"}, true},
		{"python", "langfuse-sdk", "4.9.0", row.Attribution{SDKName: "python", SDKVersion: "4.9.0"}, false},
		{"nodejs", "langfuse-sdk", "5.11.1", row.Attribution{SDKName: "javascript", SDKVersion: "5.11.1"}, false},
		{"python", "shop", "7.0.0", row.Attribution{SDKName: "shop", SDKVersion: "7.0.0"}, false},
	} {
		export, err := otlp.SplitJSON(fmt.Appendf(nil, `{"resourceSpans":[{
			"resource":{"attributes":[{"key":"telemetry.sdk.language","value":{"stringValue":%q}}]},
			"scopeSpans":[{"scope":{"name":%q,"version":%q},"spans":[{"traceId":"t","spanId":"s","attributes":[
				{"key":"langfuse.trace.metadata.langfuse_user_id","value":{"stringValue":"\"ann\""}},
				{"key":"langfuse.observation.metadata.cart","value":{"stringValue":"{\"items\":2}"}}]}]}]}]}`,
			test.language, test.scope, test.version), 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		spans, err := otlp.Decode(export.Traces[0].Payload)
		if err != nil {
			t.Fatal(err)
		}
		DecodeMetadata(spans, test.sender)
		got := Map(&spans[0], 0).Row
		if (got.UserID == "ann") != test.decoded || slices.Contains(got.MetadataNames, "cart.items") != test.decoded {
			t.Errorf("%+v: user %s, metadata %v", test, got.UserID, got.MetadataNames)
		}
	}
}
