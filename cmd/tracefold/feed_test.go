package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestFeedFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"":                 "<nil> <nil>",
		"--feed Off":       " [] 0s <nil>",
		"--feed JSON":      "json [] 72h0m0s <nil>",
		"--feed yes":       "is not json, avro or off",
		"--feed avro":      "registry",
		"--feed-fields io": "need --feed json or --feed avro",
		"--feed json --feed-fields Metadata,io,io --feed-retention 1d": "json [io metadata] 24h0m0s <nil>",
		"--feed json --feed-fields input":                              "is not one of io",
		"--feed json --feed-retention 0s":                              "above zero",
	} {
		var cli commands
		_, err := newParser(&cli).Parse(strings.Fields("serve " + flags))
		got := fmt.Sprint(err)
		if err == nil {
			config, err := cli.Serve.Feed.config()
			got = fmt.Sprint(config.Settings, err)
			if settings := config.Settings; settings != nil {
				got = fmt.Sprintf("%s %v %v %v", settings.Encoding, settings.Fields, settings.Retention, err)
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", flags, got, want)
		}
	}
}
