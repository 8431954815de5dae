package main

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// These patterns cannot match inside a JSON string, where every quote has a backslash before it.
var (
	idField    = regexp.MustCompile(`"(traceId|spanId|parentSpanId)":"([^"]+)"`)
	lineBreaks = strings.NewReplacer(
		`{"resource":`, "\n"+`{"resource":`,
		`{"scope":`, "\n  "+`{"scope":`,
		`{"traceId":`, "\n    "+`{"traceId":`,
		`{"timeUnixNano":`, "\n    "+`{"timeUnixNano":`,
		`{"observedTimeUnixNano":`, "\n    "+`{"observedTimeUnixNano":`,
		`{"key":`, "\n      "+`{"key":`,
	)
)

// formatOTLP returns an export in OTLP's JSON encoding, with a line for each span, event and attribute.
func formatOTLP(export proto.Message) (string, error) {
	encoded, err := protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(export)
	if err != nil {
		return "", err
	}
	// protojson varies its spacing on purpose.
	var compact bytes.Buffer
	err = json.Compact(&compact, encoded)
	if err != nil {
		return "", err
	}
	return lineBreaks.Replace(idField.ReplaceAllStringFunc(compact.String(), idInHex)), nil
}

// idInHex rewrites a match of idField. OTLP has ids in hex, where protobuf's JSON has them in base64.
func idInHex(field string) string {
	match := idField.FindStringSubmatch(field)
	id, _ := base64.StdEncoding.DecodeString(match[2]) // protojson has just encoded it.
	return `"` + match[1] + `":"` + hex.EncodeToString(id) + `"`
}
