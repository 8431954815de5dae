//go:build !quick

package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

const overflowLimit = 1000

func overflowed(text string) medium { return medium{"text/plain", []byte(text)} }

func overflowToken(text string) string { return overflowed(text).token("field_size_limit") }

func metadataValue(name string) string {
	return "metadata_values[indexOf(metadata_names, '" + name + "')]"
}

func TestFieldOverflow(t *testing.T) {
	flags := []string{"--field-overflow", "--field-size-limit", strconv.Itoa(overflowLimit)}
	onOwnServe(t, flags, func(t *testing.T, c *tenant) {
		input := strings.TrimSpace(strings.Repeat("word ", 3000))
		fits := strings.Repeat("é", overflowLimit/2)
		output := `{"role":"assistant","content":"` + input +
			`","tool_calls":[{"id":"1","type":"function","function":{"name":"look_up","arguments":"{}"}}]}`
		c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "direct", attributes: obj{
			"langfuse.observation.type": "generation", "langfuse.observation.model.name": "gpt-4o",
			"langfuse.observation.input": input, "langfuse.observation.output": output,
			"langfuse.observation.metadata.fits": fits, "langfuse.observation.metadata.large": fits + "!",
		}})
		c.sendEvents(
			event("trace-create", 0, obj{
				"id": "t", "timestamp": iso(0), "input": input, "metadata": obj{"large": fits + "!"},
			}),
			event("generation-create", 0, obj{
				"id": "g", "traceId": "t", "name": "batch", "startTime": iso(0), "model": "gpt-4o",
				"input": input, "output": output, "metadata": obj{"fits": fits, "large": fits + "!"},
			}),
		)
		// Each word is one token.
		full := columns{
			"input":                  overflowToken(input),
			"output":                 overflowToken(output),
			"usage_details['input']": "3000",
			"tool_call_names":        "['look_up']",
			metadataValue("fits"):    fits,
			metadataValue("large"):   overflowToken(fits + "!"),
		}
		const direct = "events_full FINAL WHERE $mine AND name = 'direct'"
		const batch = "events_full FINAL WHERE $mine AND name = 'batch'"
		c.awaitRow(direct, full)
		c.awaitRow(batch, full)
		for _, text := range []string{input, output, fits + "!"} {
			c.wantMedium(overflowed(text))
		}

		c.settle(t)
		noError(t, c.nodes[0].Stop())
		c.nodes[0].Start()
		c.sendEvents(
			event("trace-create", time.Second, obj{"id": "t", "userId": "later", "metadata": obj{"more": "x"}}),
			event("generation-update", time.Second, obj{
				"id": "g", "traceId": "t", "version": "later", "metadata": obj{"more": "x"},
			}),
		)
		c.sendSpans(span{
			trace: traceID(1), id: spanID(2), parent: spanID(1), name: "child", attributes: obj{"user.id": "later"},
		})
		c.awaitRow("traces FINAL WHERE $mine AND id = 't'", columns{
			"user_id":           "later",
			"input":             overflowToken(input),
			"metadata['large']": overflowToken(fits + "!"),
			"metadata['more']":  "x",
		})
		c.awaitRow("observations FINAL WHERE $mine AND id = 'g'", columns{
			"version":                "later",
			"input":                  overflowToken(input),
			"output":                 overflowToken(output),
			"metadata['large']":      overflowToken(fits + "!"),
			"usage_details['input']": "3000",
			"tool_call_names":        "['look_up']",
		})
		c.awaitRow(batch+" AND version = 'later'", full)
		c.settle(t)
		c.awaitRow(direct, full)
	})
}

func TestHugeFieldOverflowsWithTheSettingOff(t *testing.T) {
	onBoth(t, func(_ *testing.T, c *tenant) {
		huge := strings.Repeat("0123456789", 4_000_000)
		large := strings.Repeat("x", 3<<20)
		c.sendSpans(span{
			trace:      traceID(1),
			id:         spanID(1),
			attributes: obj{"langfuse.observation.input": huge, "langfuse.observation.output": large},
		})
		c.awaitRow("events_full FINAL WHERE $mine", columns{
			"left(input, 200)": overflowToken(huge), "length(output)": strconv.Itoa(len(large)),
		})
		c.wantMedium(overflowed(huge))
	})
}
