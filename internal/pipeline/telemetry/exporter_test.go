package telemetry

import "testing"

func TestTracesURL(t *testing.T) {
	const own = "http://tracefold:3000/api/public/otel"
	for _, c := range []struct{ endpoint, fallback, want string }{
		{"", "", ""},
		{"", "http://collector:4318/", "http://collector:4318/v1/traces"},
		{"https://a/v1/traces", "http://b", "https://a/v1/traces"},
		{"", own, ""},
		{own, "", own + "/v1/traces"},
	} {
		if got, err := tracesURL(c.endpoint, c.fallback); got != c.want || err != nil {
			t.Errorf("%+v gives %q and %v", c, got, err)
		}
	}
	if got, err := tracesURL("collector:4318", ""); err == nil {
		t.Errorf("an endpoint without a scheme gives %q", got)
	}
}
