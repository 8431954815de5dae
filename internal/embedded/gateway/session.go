package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// session is one reader's connection. Like Kafka, it answers one request before it reads the next.
type session struct {
	*Gateway
	reader net.Conn
	// broker is nil until the reader has signed in.
	broker net.Conn
	// current is the request that is being answered.
	current request
}

func (s *session) run(ctx context.Context) (err error) {
	if err := s.signIn(ctx); err != nil {
		return fmt.Errorf("sign in with %s: %w", mechanism, err)
	}
	s.broker, err = s.config.Dial(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = s.broker.Close() })
	for {
		_ = s.reader.SetReadDeadline(time.Now().Add(idleTime))
		if err := s.receive(ctx, maxRequestBytes); err != nil {
			return err
		}
		answer, err := s.answer(ctx)
		if err != nil {
			return err
		}
		_ = s.reader.SetWriteDeadline(time.Now().Add(writeTime))
		if err := s.send(ctx, answer); err != nil {
			return err
		}
	}
}

// receive makes the next request the current one.
func (s *session) receive(ctx context.Context, limit uint32) error {
	frame, err := readFrame(s.reader, limit)
	if err != nil {
		return err
	}
	if err := s.spend(ctx, 1+len(frame)/requestBytesPerWork); err != nil {
		return err
	}
	s.current, err = parseRequest(frame)
	return err
}

func (s *session) send(ctx context.Context, answer kmsg.Response) error {
	frame := frameAnswer(s.current.correlation, answer)
	if _, err := s.reader.Write(frame); err != nil {
		return err
	}
	return s.spend(ctx, len(frame)/answerBytesPerWork)
}

// answer applies the rule for the current request. An error ends the connection.
func (s *session) answer(ctx context.Context) (kmsg.Response, error) {
	switch r := s.current.body.(type) {
	case *kmsg.ApiVersionsRequest:
		return offeredVersions(r), nil
	case *kmsg.MetadataRequest:
		return s.metadata(r)
	case *kmsg.FetchRequest:
		return s.fetch(r)
	case *kmsg.ListOffsetsRequest:
		return s.listOffsets(r)
	case *kmsg.OffsetForLeaderEpochRequest:
		return s.offsetForLeaderEpoch(r)
	case *kmsg.ProduceRequest:
		return refuseProduce(r)
	case *kmsg.InitProducerIDRequest:
		answer := r.ResponseKind().(*kmsg.InitProducerIDResponse)
		answer.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return answer, nil
	case *kmsg.FindCoordinatorRequest:
		return s.findCoordinator(r)
	case *kmsg.JoinGroupRequest:
		return s.joinGroup(ctx, r)
	case *kmsg.SyncGroupRequest:
		return s.inOwnGroup(ctx, r, &r.Group, 0)
	case *kmsg.HeartbeatRequest:
		return s.inOwnGroup(ctx, r, &r.Group, 0)
	case *kmsg.LeaveGroupRequest:
		return s.inOwnGroup(ctx, r, &r.Group, max(1, len(r.Members)))
	case *kmsg.OffsetCommitRequest:
		return s.offsetCommit(ctx, r)
	case *kmsg.OffsetFetchRequest:
		return s.offsetFetch(r)
	case *kmsg.ListGroupsRequest:
		return s.listGroups(r)
	case *kmsg.DescribeGroupsRequest:
		return s.describeGroups(r)
	default:
		return nil, fmt.Errorf("a %s request came after signing in", kmsg.NameForKey(r.Key()))
	}
}

// ask sends a request to the broker, whose answer is of type A.
func ask[A kmsg.Response](s *session, body kmsg.Request) (answer A, err error) {
	// The broker never answers a member that has been removed while it waited for its group.
	_ = s.broker.SetDeadline(time.Now().Add(maxRebalance + time.Minute))
	response, err := exchange(s.broker, request{body, s.current.correlation, s.current.clientID})
	if err != nil {
		return answer, err
	}
	return response.(A), nil
}

func offeredVersions(r *kmsg.ApiVersionsRequest) kmsg.Response {
	answer := r.ResponseKind().(*kmsg.ApiVersionsResponse)
	if r.Version > offered[kmsg.ApiVersions].max {
		answer.Version, answer.ErrorCode = 0, kerr.UnsupportedVersion.Code
	}
	for _, key := range slices.Sorted(maps.Keys(offered)) {
		answer.ApiKeys = append(answer.ApiKeys, kmsg.ApiVersionsResponseApiKey{
			ApiKey: key.Int16(), MinVersion: offered[key].min, MaxVersion: offered[key].max,
		})
	}
	return answer
}

// advertised returns where the reader is to connect. The address that it has reached is right on any interface and
// port, unless something between translates addresses.
func (s *session) advertised() (host string, port int32) {
	if given := s.config.Advertised; given != (Address{}) {
		return given.Host, int32(given.Port)
	}
	reached := s.reader.LocalAddr().(*net.TCPAddr)
	if secure, isTLS := s.reader.(*tls.Conn); isTLS && secure.ConnectionState().ServerName != "" {
		// The reader checks the certificate against the name, and would refuse it for the address.
		return secure.ConnectionState().ServerName, int32(reached.Port)
	}
	return reached.IP.String(), int32(reached.Port)
}

func (s *session) warn(message string, err error) {
	s.warnings.Do(func() { s.config.Log.Warn(message, "client", s.reader.RemoteAddr().String(), "error", err) })
}
