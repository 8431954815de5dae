package otlp

// message is a type of protobuf message.
type message uint8

const (
	opaque message = iota // a string, bytes, a number or an unknown field
	tracesMessage
	// resourceGroup and scopeGroup are a ResourceSpans and a ScopeSpans. Their headers are the same without the list.
	resourceGroup
	resourceHeader
	scopeGroup
	scopeHeader
	resourceMessage
	scopeMessage
	spanMessage
	eventMessage
	linkMessage
	statusFields
	pairMessage
	valueMessage
	arrayMessage
	pairsMessage
	// logAsSpanMessage is the span that stands for a log record, under the record's names and without its attributes.
	// logContentMessage is the rest of a LogRecord. Both are only printed.
	logAsSpanMessage
	logContentMessage
	messageTypes
)

// fieldType is what a field holds.
type fieldType uint8

const (
	textField fieldType = iota
	idField
	timeField
	countField
	messageField
	listField
)

// schemaField describes a field of a message.
type schemaField struct {
	tag      tag
	jsonName string
	holds    fieldType
	// inner is the type of a messageField, or of a listField's items.
	inner message
}

var (
	schemaURLField = schemaField{groupSchemaURL, "schemaUrl", textField, opaque}
	resourceField  = schemaField{groupOwner, "resource", messageField, resourceMessage}
	scopeField     = schemaField{groupOwner, "scope", messageField, scopeMessage}
)

// schemas lists the fields of each message, for checking, printing and editing. Printing and redacting leave out any
// other field, since nobody could tell what that field holds. The strings and numbers of a pair and of a value are
// handled in code.
var schemas = [messageTypes][]schemaField{
	tracesMessage:  {{exportResourceSpans, "resourceSpans", listField, resourceGroup}},
	resourceGroup:  {resourceField, schemaURLField, {groupItem, "scopeSpans", listField, scopeGroup}},
	resourceHeader: {resourceField, schemaURLField},
	scopeGroup:     {scopeField, schemaURLField, {groupItem, "spans", listField, spanMessage}},
	scopeHeader:    {scopeField, schemaURLField},
	resourceMessage: {
		{resourceAttribute, "attributes", listField, pairMessage},
		{resourceDropped, "droppedAttributesCount", countField, opaque},
	},
	scopeMessage: {
		{scopeName, "name", textField, opaque},
		{scopeVersion, "version", textField, opaque},
		{scopeAttribute, "attributes", listField, pairMessage},
		{scopeDropped, "droppedAttributesCount", countField, opaque},
	},
	spanMessage: {
		{spanTraceID, "traceId", idField, opaque},
		{spanID, "spanId", idField, opaque},
		{spanTraceState, "traceState", textField, opaque},
		{spanParentID, "parentSpanId", idField, opaque},
		{spanName, "name", textField, opaque},
		{spanKind, "kind", countField, opaque},
		{spanStart, "startTimeUnixNano", timeField, opaque},
		{spanEnd, "endTimeUnixNano", timeField, opaque},
		{spanAttribute, "attributes", listField, pairMessage},
		{spanDroppedAttributes, "droppedAttributesCount", countField, opaque},
		{spanEvent, "events", listField, eventMessage},
		{spanDroppedEvents, "droppedEventsCount", countField, opaque},
		{spanLink, "links", listField, linkMessage},
		{spanDroppedLinks, "droppedLinksCount", countField, opaque},
		{spanStatus, "status", messageField, statusFields},
		{spanFlags, "flags", countField, opaque},
	},
	eventMessage: {
		{eventTime, "timeUnixNano", timeField, opaque},
		{eventName, "name", textField, opaque},
		{eventAttribute, "attributes", listField, pairMessage},
		{eventDropped, "droppedAttributesCount", countField, opaque},
	},
	linkMessage: {
		{spanTraceID, "traceId", idField, opaque},
		{spanID, "spanId", idField, opaque},
		{spanTraceState, "traceState", textField, opaque},
		{linkAttribute, "attributes", listField, pairMessage},
		{linkDropped, "droppedAttributesCount", countField, opaque},
		{linkFlags, "flags", countField, opaque},
	},
	statusFields: {{statusMessage, "message", textField, opaque}, {statusCode, "code", countField, opaque}},
	pairMessage:  {{pairValue, "value", messageField, valueMessage}},
	valueMessage: {
		{valueArray, "arrayValue", messageField, arrayMessage},
		{valuePairs, "kvlistValue", messageField, pairsMessage},
	},
	arrayMessage: {{listItem, "values", listField, valueMessage}},
	pairsMessage: {{listItem, "values", listField, pairMessage}},
	logAsSpanMessage: {
		{spanTraceID, "traceId", idField, opaque},
		{spanID, "spanId", idField, opaque},
		{spanStart, "timeUnixNano", timeField, opaque},
		{spanEnd, "observedTimeUnixNano", timeField, opaque},
		{spanName, "eventName", textField, opaque},
	},
	logContentMessage: {
		{logAttribute, "attributes", listField, pairMessage},
		{logBody, "body", messageField, valueMessage},
	},
}

// matches reports whether t is the field's tag, or that of the private field that stands in for it.
func (f *schemaField) matches(t tag) bool {
	return t == f.tag || ((f.holds == idField || f.holds == timeField) && t == f.tag.asText())
}

// fieldOf returns the message's field with that tag, or nil if the schema has none.
func (m message) fieldOf(t tag) *schemaField {
	for i := range schemas[m] {
		if schemas[m][i].matches(t) {
			return &schemas[m][i]
		}
	}
	return nil
}

// innerTypes has the type of each message's nested messages, by field number. It spares check a search of the schema.
var innerTypes = func() (types [messageTypes][16]message) {
	for m, schema := range schemas {
		for _, f := range schema {
			if f.inner != opaque {
				types[m][f.tag>>3] = f.inner
			}
		}
	}
	return types
}()

// check reads every nested message of b. depth counts the arrays and key-value lists around b.
func check(b []byte, m message, depth int) error {
	if m == arrayMessage || m == pairsMessage {
		depth++
		if depth > MaxDepth {
			return ErrTooDeep
		}
	}
	types := &innerTypes[m]
	r := reader{rest: b}
	for r.next() {
		number := r.tag >> 3
		if r.tag&7 != delimited || number >= tag(len(types)) || types[number] == opaque {
			continue
		}
		if err := check(r.bytes, types[number], depth); err != nil {
			return err
		}
	}
	return r.err()
}

// pairOf returns a reader at the key of a KeyValue, and one at its AnyValue. As in protobuf, the last of each counts.
// The tag of a missing one is 0.
func pairOf(b []byte) (key, value reader) {
	for r := (reader{rest: b}); r.next(); {
		switch r.tag {
		case pairKey:
			key = r
		case pairValue:
			value = r
		}
	}
	return key, value
}

// valueOf returns a reader at the field of an AnyValue that counts, which is the last. Its tag is 0 if there is none.
func valueOf(b []byte) (last reader) {
	for r := (reader{rest: b}); r.next(); {
		switch r.tag {
		case valueString, valueBool, valueInt, valueIntText, valueDouble, valueBytes, valueArray, valuePairs:
			last = r
		}
	}
	return last
}
