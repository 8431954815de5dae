package otlp

// message is a type of protobuf message, as far as checking needs to tell them apart.
type message uint8

const (
	opaque message = iota // a string, bytes or an unknown field
	statusFields
	resourceHeader
	resourceMessage
	scopeHeader
	scopeMessage
	spanMessage
	eventMessage
	linkMessage
	pairMessage
	valueMessage
	arrayMessage
	pairsMessage
	// These are a whole payload and its groups, with their lists.
	tracesMessage
	resourceGroup
	scopeGroup
)

// nested gives the type of each message's delimited fields, by field number.
var nested = [...][16]message{
	resourceHeader:  {groupOwner >> 3: resourceMessage},
	resourceMessage: {resourceAttribute >> 3: pairMessage},
	scopeHeader:     {groupOwner >> 3: scopeMessage},
	scopeMessage:    {scopeAttribute >> 3: pairMessage},
	spanMessage:     {spanAttribute >> 3: pairMessage, spanEvent >> 3: eventMessage, spanLink >> 3: linkMessage, spanStatus >> 3: statusFields},
	eventMessage:    {eventAttribute >> 3: pairMessage},
	linkMessage:     {linkAttribute >> 3: pairMessage},
	pairMessage:     {pairValue >> 3: valueMessage},
	valueMessage:    {valueArray >> 3: arrayMessage, valuePairs >> 3: pairsMessage},
	arrayMessage:    {listItem >> 3: valueMessage},
	pairsMessage:    {listItem >> 3: pairMessage},
	tracesMessage:   {exportResourceSpans >> 3: resourceGroup},
	resourceGroup:   {groupOwner >> 3: resourceMessage, groupItem >> 3: scopeGroup},
	scopeGroup:      {groupOwner >> 3: scopeMessage, groupItem >> 3: spanMessage},
}

// check walks every nested message of b. depth counts the lists around it.
func check(b []byte, m message, depth int) error {
	if m == arrayMessage || m == pairsMessage {
		if depth++; depth > MaxDepth {
			return ErrTooDeep
		}
	}
	r := reader{rest: b}
	for r.next() {
		if r.tag&7 != delimited || r.tag>>3 >= tag(len(nested[m])) {
			continue
		}
		if inner := nested[m][r.tag>>3]; inner != opaque {
			if err := check(r.bytes, inner, depth); err != nil {
				return err
			}
		}
	}
	return r.err()
}
