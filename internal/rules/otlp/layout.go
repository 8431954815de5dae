package otlp

// form is what a field holds.
type form uint8

const (
	formText form = iota
	formID
	formTime
	formCount
	formMessage
	formList
)

// part is a field of a message, with its name in JSON.
type part struct {
	tag   tag
	name  string
	form  form
	inner message
}

// layouts lists the fields that printing and redacting know. Both leave out any other field, since nobody could
// tell what it holds. Pairs and values, whose fields exclude each other, are handled in code.
var layouts = [...][]part{
	resourceHeader:  {{groupOwner, "resource", formMessage, resourceMessage}, {groupSchemaURL, "schemaUrl", formText, opaque}},
	scopeHeader:     {{groupOwner, "scope", formMessage, scopeMessage}, {groupSchemaURL, "schemaUrl", formText, opaque}},
	resourceMessage: {{resourceAttribute, "attributes", formList, pairMessage}, {resourceDropped, "droppedAttributesCount", formCount, opaque}},
	scopeMessage: {
		{scopeName, "name", formText, opaque},
		{scopeVersion, "version", formText, opaque},
		{scopeAttribute, "attributes", formList, pairMessage},
		{scopeDropped, "droppedAttributesCount", formCount, opaque},
	},
	spanMessage: {
		{spanTraceID, "traceId", formID, opaque},
		{spanID, "spanId", formID, opaque},
		{spanTraceState, "traceState", formText, opaque},
		{spanParentID, "parentSpanId", formID, opaque},
		{spanName, "name", formText, opaque},
		{spanKind, "kind", formCount, opaque},
		{spanStart, "startTimeUnixNano", formTime, opaque},
		{spanEnd, "endTimeUnixNano", formTime, opaque},
		{spanAttribute, "attributes", formList, pairMessage},
		{spanDroppedAttributes, "droppedAttributesCount", formCount, opaque},
		{spanEvent, "events", formList, eventMessage},
		{spanDroppedEvents, "droppedEventsCount", formCount, opaque},
		{spanLink, "links", formList, linkMessage},
		{spanDroppedLinks, "droppedLinksCount", formCount, opaque},
		{spanStatus, "status", formMessage, statusFields},
		{spanFlags, "flags", formCount, opaque},
	},
	eventMessage: {
		{eventTime, "timeUnixNano", formTime, opaque},
		{eventName, "name", formText, opaque},
		{eventAttribute, "attributes", formList, pairMessage},
		{eventDropped, "droppedAttributesCount", formCount, opaque},
	},
	linkMessage: {
		{spanTraceID, "traceId", formID, opaque},
		{spanID, "spanId", formID, opaque},
		{spanTraceState, "traceState", formText, opaque},
		{linkAttribute, "attributes", formList, pairMessage},
		{linkDropped, "droppedAttributesCount", formCount, opaque},
		{linkFlags, "flags", formCount, opaque},
	},
	statusFields: {{statusMessage, "message", formText, opaque}, {statusCode, "code", formCount, opaque}},
	arrayMessage: {{listItem, "values", formList, valueMessage}},
	pairsMessage: {{listItem, "values", formList, pairMessage}},
}

// holds reports whether t is the field, or the private field that stands in for it.
func (p *part) holds(t tag) bool {
	return t == p.tag || ((p.form == formID || p.form == formTime) && t == p.tag.asText())
}

// pairOf returns the key and the AnyValue of a KeyValue.
func pairOf(b []byte) (key, value []byte, hasValue bool) {
	for r := (reader{rest: b}); r.next(); {
		switch r.tag {
		case pairKey:
			key = r.bytes
		case pairValue:
			value, hasValue = r.bytes, true
		}
	}
	return key, value, hasValue
}

// valueOf returns the field of an AnyValue that counts, which is the last. Its tag is 0 if there is none.
func valueOf(b []byte) (last reader) {
	for r := (reader{rest: b}); r.next(); {
		switch r.tag {
		case valueString, valueBool, valueInt, valueIntText, valueDouble, valueBytes, valueArray, valuePairs:
			last = r
		}
	}
	return last
}
