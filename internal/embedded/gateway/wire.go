package gateway

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// versions are the lowest and highest version of a kind of request.
type versions struct{ min, max int16 }

// offered lists all that a reader may send. The versions end before those that name a topic by its id, or several
// groups at once, so each rule has one name to check. Kafka's newer protocol for groups is not offered, because there
// the broker itself matches subscriptions against all topics.
var offered = map[kmsg.Key]versions{
	kmsg.ApiVersions:      {0, 3},
	kmsg.SASLHandshake:    {0, 1},
	kmsg.SASLAuthenticate: {0, 2},

	kmsg.Metadata:             {0, 9},
	kmsg.Fetch:                {4, 12},
	kmsg.ListOffsets:          {0, 7},
	kmsg.OffsetForLeaderEpoch: {3, 4},

	kmsg.FindCoordinator: {0, 3},
	kmsg.JoinGroup:       {0, 9},
	kmsg.SyncGroup:       {0, 5},
	kmsg.Heartbeat:       {0, 4},
	kmsg.LeaveGroup:      {0, 5},
	kmsg.OffsetCommit:    {0, 8},
	kmsg.OffsetFetch:     {0, 7},
	kmsg.ListGroups:      {0, 4},
	kmsg.DescribeGroups:  {0, 5},

	// These are always refused. librdkafka tells from the versions of Produce which record formats it can fetch.
	kmsg.Produce:        {0, 9},
	kmsg.InitProducerID: {0, 4},
}

// request is a reader's request with its header.
type request struct {
	body        kmsg.Request
	correlation int32
	clientID    string
}

// readFrame reads a length, and that many bytes.
func readFrame(r io.Reader, limit uint32) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > limit {
		return nil, fmt.Errorf("a request of %d bytes is over the limit of %d, or in another protocol", size, limit)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(r, frame)
	return frame, err
}

// parseRequest fails unless the request is offered and well formed. The exception is ApiVersions in a newer version,
// whose body is left unread, since its answer tells the client which versions to use.
func parseRequest(frame []byte) (request, error) {
	header := kbin.Reader{Src: frame}
	key, version := kmsg.Key(header.Int16()), header.Int16()
	r := request{correlation: header.Int32(), body: key.Request()}
	if clientID := header.NullableString(); clientID != nil {
		r.clientID = (*clientID)[:min(len(*clientID), maxNameBytes)]
	}
	known, isOffered := offered[key]
	if key == kmsg.ApiVersions && version > known.max {
		r.body.SetVersion(version)
		return r, header.Complete()
	}
	if !isOffered || version < known.min || version > known.max {
		return r, fmt.Errorf("readers may not send the request %d (%s) in version %d", key, key.Name(), version)
	}
	r.body.SetVersion(version)
	if r.body.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	if !header.Ok() || r.body.ReadFrom(header.Src) != nil {
		return r, fmt.Errorf("a %s request is malformed", key.Name())
	}
	return r, nil
}

// hasHeaderTags reports whether an answer's header ends with tagged fields.
func hasHeaderTags(answer kmsg.Response) bool {
	return answer.IsFlexible() && answer.Key() != kmsg.ApiVersions.Int16()
}

// frameAnswer returns an answer as it is sent.
func frameAnswer(correlation int32, answer kmsg.Response) []byte {
	const sizeBytes = 4
	frame := kbin.AppendInt32(make([]byte, sizeBytes), correlation)
	if hasHeaderTags(answer) {
		frame = append(frame, 0)
	}
	frame = answer.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
	return frame
}

// exchange sends a request to a broker, and reads its answer.
func exchange(broker io.ReadWriter, r request) (kmsg.Response, error) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(r.clientID))
	if _, err := broker.Write(formatter.AppendRequest(nil, r.body, r.correlation)); err != nil {
		return nil, err
	}
	const maxAnswerBytes = 16 << 20
	frame, err := readFrame(broker, maxAnswerBytes)
	if err != nil {
		return nil, err
	}
	header := kbin.Reader{Src: frame}
	if header.Int32() != r.correlation {
		return nil, errors.New("the broker answered another request")
	}
	answer := r.body.ResponseKind()
	if hasHeaderTags(answer) {
		kmsg.SkipTags(&header)
	}
	return answer, answer.ReadFrom(header.Src)
}

// isHangUp reports whether the other side has closed the connection, which is nothing to warn of.
func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
