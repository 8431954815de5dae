package format

// prefixBytes is the length of a zero and a schema's id.
const prefixBytes = 5

// BlankSpanKey returns the key with empty ids that has the encoding and the schema of another span's key.
// It needs no registry.
func BlankSpanKey(like []byte) []byte { return encoderOfKey(like).SpanKey("", "", "") }

// BlankScoreKey is BlankSpanKey for a score.
func BlankScoreKey(like []byte) []byte { return encoderOfKey(like).ScoreKey("", "", "") }

func encoderOfKey(key []byte) *Encoder {
	if len(key) < prefixBytes || key[0] != 0 {
		return &Encoder{syntax: jsonSyntax{}}
	}
	prefix := key[:prefixBytes:prefixBytes]
	return &Encoder{syntax: avroSyntax{}, prefixes: prefixes{spanKey: prefix, scoreKey: prefix}}
}
