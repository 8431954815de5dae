//go:build !quick

package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/time/rate"

	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/testenv"
)

const (
	openTopic, closedTopic = "feed", "pointers"
	pipelineGroup          = "processor"
)

var credentials = scram.Auth{User: "reader", Pass: "the password"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a broker with an open and a closed topic of one record each, and a commit of the pipeline's.
type fixture struct {
	t      *testing.T
	dir    string
	config Config

	gateway *Gateway
	address string
	inside  *kgo.Client
	stop    func()
}

func newFixture(t *testing.T, config Config) *fixture {
	t.Parallel()
	f := &fixture{t: t, dir: t.TempDir(), config: config}
	f.start()
	t.Cleanup(func() { f.stop() })
	admin := kadm.NewClient(f.inside)
	must(admin.CreateTopics(t.Context(), 1, 1, nil, openTopic, closedTopic))
	f.produce(openTopic, "first")
	f.produce(closedTopic, "private")
	must(admin.CommitOffsets(t.Context(), pipelineGroup, offsetIn(closedTopic, 1)))
	return f
}

func offsetIn(topic string, at int64) (offsets kadm.Offsets) {
	offsets.AddOffset(topic, 0, at, -1)
	return offsets
}

func (f *fixture) start() {
	log := slog.New(slog.DiscardHandler)
	queue := must(broker.Start(f.dir, "secret", log))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	f.config.User, f.config.Password, f.config.Log = credentials.User, credentials.Pass, log
	f.config.Topics = []string{openTopic, "not.made"}
	f.config.Dial = func(ctx context.Context) (net.Conn, error) { return queue.Dial(ctx, "", "") }
	f.gateway, f.address = must(Start(listener, f.config)), listener.Addr().String()
	f.inside = must(kgo.NewClient(kgo.SeedBrokers(queue.Address()), kgo.Dialer(queue.Dial), kgo.ProducerLinger(0),
		kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(kgo.NoCompression())))
	f.stop = func() {
		f.inside.Close()
		f.gateway.Close()
		queue.Close()
	}
}

func (f *fixture) produce(topic, value string) {
	must(f.inside.ProduceSync(f.t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).First())
}

func (f *fixture) client(options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.SeedBrokers(f.address), kgo.SASL(credentials.AsSha256Mechanism()))
	client := must(kgo.NewClient(options...))
	f.t.Cleanup(client.Close)
	return client
}

// wantUntouched checks that the pipeline still works, and has its topics and its commit as they were.
func (f *fixture) wantUntouched() {
	f.t.Helper()
	admin := kadm.NewClient(f.inside)
	commits := must(admin.FetchOffsets(f.t.Context(), pipelineGroup))
	if commit, _ := commits.Lookup(closedTopic, 0); commit.At != 1 || len(commits) != 1 {
		f.t.Errorf("the pipeline's commits are %v", commits)
	}
	ends := must(admin.ListEndOffsets(f.t.Context()))
	if len(ends) != 2 || ends[openTopic][0].Offset != 1 || ends[closedTopic][0].Offset != 1 {
		f.t.Errorf("the topics end at %v", ends)
	}
	f.produce(closedTopic, "more")
}

func (f *fixture) connect() net.Conn {
	conn := must(net.Dial("tcp", f.address))
	f.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

// signedIn signs in as the oldest clients do, with bare messages. All other tests use SASLAuthenticate.
func (f *fixture) signedIn() net.Conn {
	conn := f.connect()
	must(exchange(conn, request{body: &kmsg.SASLHandshakeRequest{Mechanism: mechanism}}))
	login, message, err := credentials.AsSha256Mechanism().Authenticate(f.t.Context(), "")
	for done := false; !done && err == nil; {
		must(conn.Write(kbin.AppendBytes(nil, message)))
		done, message, err = login.Challenge(must(readFrame(conn, maxSignInBytes)))
	}
	return must(conn, err)
}

func call[A kmsg.Response](conn net.Conn, version int16, r kmsg.Request) A {
	r.SetVersion(version)
	return must(exchange(conn, request{body: r})).(A)
}

func eachVersion(key kmsg.Key, f func(version int16)) {
	for version := offered[key].min; version <= offered[key].max; version++ {
		f(version)
	}
}

func fetchOf(topic string) *kmsg.FetchRequest {
	return &kmsg.FetchRequest{MaxBytes: math.MaxInt32, Topics: []kmsg.FetchRequestTopic{{
		Topic:      topic,
		Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1, PartitionMaxBytes: math.MaxInt32}},
	}}}
}

func TestAGroupGoesOnAfterARestart(t *testing.T) {
	f := newFixture(t, Config{})
	readOne := func(want string) {
		// The name of the pipeline's group is free for a reader too.
		client := f.client(kgo.ConsumerGroup(pipelineGroup), kgo.ConsumeTopics(openTopic),
			kgo.FetchMaxWait(time.Second/10))
		defer client.Close()
		fetches := client.PollFetches(t.Context())
		if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != want {
			t.Fatalf("read %v and %v, want %s", records, fetches.Err(), want)
		}
		must(0, client.CommitRecords(t.Context(), fetches.Records()...))
	}
	readOne("first")
	f.stop()
	f.start()
	f.wantUntouched()
	f.produce(openTopic, "second")
	readOne("second")
}

func TestOnlyThePasswordSignsIn(t *testing.T) {
	f := newFixture(t, Config{})
	for want, logins := range map[error][]kgo.Opt{
		kerr.SaslAuthenticationFailed: {
			kgo.SASL(scram.Auth{User: credentials.User, Pass: "another"}.AsSha256Mechanism()),
			kgo.SASL(scram.Auth{User: "another", Pass: credentials.Pass}.AsSha256Mechanism()),
		},
		kerr.UnsupportedSaslMechanism: {kgo.SASL(credentials.AsSha512Mechanism())},
	} {
		for _, login := range logins {
			client := must(kgo.NewClient(kgo.SeedBrokers(f.address), login))
			if err := client.Ping(t.Context()); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			client.Close()
		}
	}
	for key := range offered {
		r := key.Request()
		r.SetVersion(offered[key].max)
		_, err := exchange(f.connect(), request{body: r})
		if key != kmsg.ApiVersions && key != kmsg.SASLHandshake && !isHangUp(err) {
			t.Errorf("%s before signing in gave %v", key.Name(), err)
		}
	}
}

func TestOtherTopicsAreClosedInEveryVersion(t *testing.T) {
	f := newFixture(t, Config{})
	conn := f.signedIn()
	// A topic that exists and one that does not get the same answer.
	for topic, want := range map[string]int16{
		openTopic: 0, closedTopic: notAllowed, "absent": notAllowed,
		closedPrefix + openTopic: notAllowed, "": notAllowed,
	} {
		check := func(key kmsg.Key, try func(version int16) (string, int16)) {
			eachVersion(key, func(version int16) {
				if name, code := try(version); name != topic || code != want {
					t.Errorf("%s %d of %q gave %d for %q", key.Name(), version, topic, code, name)
				}
			})
		}
		check(kmsg.Metadata, func(version int16) (string, int16) {
			got := call[*kmsg.MetadataResponse](conn, version, &kmsg.MetadataRequest{
				AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}},
			}).Topics[0]
			return *got.Topic, got.ErrorCode
		})
		check(kmsg.Fetch, func(version int16) (string, int16) {
			got := call[*kmsg.FetchResponse](conn, version, fetchOf(topic)).Topics[0]
			if hasRecords := len(got.Partitions[0].RecordBatches) > 0; hasRecords != (want == 0) {
				t.Errorf("%q gave the records %q", topic, got.Partitions[0].RecordBatches)
			}
			return got.Topic, got.Partitions[0].ErrorCode
		})
		check(kmsg.ListOffsets, func(version int16) (string, int16) {
			got := call[*kmsg.ListOffsetsResponse](conn, version, &kmsg.ListOffsetsRequest{
				Topics: []kmsg.ListOffsetsRequestTopic{{
					Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: -1}},
				}},
			}).Topics[0]
			return got.Topic, got.Partitions[0].ErrorCode
		})
		check(kmsg.OffsetForLeaderEpoch, func(version int16) (string, int16) {
			got := call[*kmsg.OffsetForLeaderEpochResponse](conn, version, &kmsg.OffsetForLeaderEpochRequest{
				ReplicaID: -1,
				Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
					Topic: topic, Partitions: make([]kmsg.OffsetForLeaderEpochRequestTopicPartition, 1),
				}},
			}).Topics[0]
			return got.Topic, got.Partitions[0].ErrorCode
		})
		check(kmsg.OffsetCommit, func(version int16) (string, int16) {
			got := call[*kmsg.OffsetCommitResponse](conn, version, commitOf(pipelineGroup, topic, 1)).Topics[0]
			return got.Topic, got.Partitions[0].ErrorCode
		})
	}
	eachVersion(kmsg.Metadata, func(version int16) {
		all := call[*kmsg.MetadataResponse](conn, version, new(kmsg.MetadataRequest)).Topics
		if len(all) != 1 || *all[0].Topic != openTopic {
			t.Errorf("version %d lists %v", version, all)
		}
	})
	f.wantUntouched()
}

// commitOf commits offset 0 of partition 0, so many times over.
func commitOf(group, topic string, times int) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, times),
	}}}
}

func TestReadersSeeOnlyTheirOwnGroups(t *testing.T) {
	f := newFixture(t, Config{})
	member := must(kgo.NewClient(append(f.inside.Opts(),
		kgo.ConsumerGroup("writer"), kgo.ConsumeTopics(closedTopic), kgo.DisableAutoCommit())...))
	defer member.Close()
	must(0, member.PollFetches(t.Context()).Err())

	admin := kadm.NewClient(f.client())
	must(admin.CommitOffsets(t.Context(), "mine", offsetIn(openTopic, 1)))
	if groups := must(admin.ListGroups(t.Context())).Groups(); !slices.Equal(groups, []string{"mine"}) {
		t.Errorf("the groups are %v", groups)
	}
	described := must(admin.DescribeGroups(t.Context(), "writer", "mine"))
	if described["writer"].State != "Dead" || described["mine"].State != "Empty" {
		t.Errorf("the groups are described as %+v", described)
	}
	if commits := must(admin.FetchOffsets(t.Context(), pipelineGroup)); len(commits) > 0 {
		t.Errorf("a reader sees the commits %v", commits)
	}
	conn := f.signedIn()
	eachVersion(kmsg.OffsetFetch, func(version int16) {
		got := call[*kmsg.OffsetFetchResponse](conn, version, &kmsg.OffsetFetchRequest{
			Group: pipelineGroup, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: closedTopic, Partitions: []int32{0}}},
		})
		if got.ErrorCode != 0 || got.Topics[0].Partitions[0].Offset != -1 {
			t.Errorf("version %d says of a new group: %+v", version, got)
		}
	})
	id, generation := member.GroupMetadata()
	beat := call[*kmsg.HeartbeatResponse](conn, 0,
		&kmsg.HeartbeatRequest{Group: "writer", MemberID: id, Generation: generation})
	sync := call[*kmsg.SyncGroupResponse](conn, 0,
		&kmsg.SyncGroupRequest{Group: "writer", MemberID: id, Generation: generation})
	leave := call[*kmsg.LeaveGroupResponse](conn, 0, &kmsg.LeaveGroupRequest{Group: "writer", MemberID: id})
	if beat.ErrorCode == 0 || sync.ErrorCode == 0 || leave.ErrorCode == 0 {
		t.Errorf("a reader acted as the pipeline's member: %v, %v, %v", beat, sync, leave)
	}
	f.wantUntouched()
}

func TestNothingElseIsServed(t *testing.T) {
	f := newFixture(t, Config{})
	for _, options := range [][]kgo.Opt{nil, {kgo.DisableIdempotentWrite()}} {
		err := f.client(options...).ProduceSync(t.Context(), &kgo.Record{Topic: openTopic}).FirstErr()
		if !errors.Is(err, kerr.TopicAuthorizationFailed) && !errors.Is(err, kerr.ClusterAuthorizationFailed) {
			t.Errorf("producing gave %v", err)
		}
	}
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		r := key.Request()
		if r == nil || key == kmsg.ApiVersions {
			continue
		}
		if known, isOffered := offered[key]; isOffered {
			r.SetVersion(known.max + 1)
		}
		conn := f.signedIn()
		if _, err := exchange(conn, request{body: r}); !isHangUp(err) {
			t.Errorf("%s %d gave %v", key.Name(), r.GetVersion(), err)
		}
	}
	f.wantUntouched()
}

func TestBadInputEndsOnlyItsConnection(t *testing.T) {
	f := newFixture(t, Config{})
	format := func(r kmsg.Request) string { return string(new(kmsg.RequestFormatter).AppendRequest(nil, r, 1)) }
	longNote := commitOf("g", openTopic, 1)
	longNote.Topics[0].Partitions[0].Metadata = new(strings.Repeat("n", maxCommitNoteBytes+1))
	for name, input := range map[string]string{
		"HTTP":              "GET / HTTP/1.1\r\n\r\n",
		"a huge frame":      "\xff\xff\xff\xff",
		"an empty frame":    "\x00\x00\x00\x00",
		"an unknown kind":   "\x00\x00\x00\x0a\x7f\x00\x00\x00\x00\x00\x00\x01\xff\xff",
		"a cut request":     "\x00\x00\x00\x0a\x00\x01\x00\x04\x00\x00\x00\x01\xff\xff",
		"a long group":      format(commitOf(strings.Repeat("g", math.MaxInt16), openTopic, 1)),
		"a repeated commit": format(commitOf("g", openTopic, 2)),
		"a long note":       format(longNote),
	} {
		for _, conn := range []net.Conn{f.connect(), f.signedIn()} {
			_, _ = io.WriteString(conn, input)
			if answer, err := io.ReadAll(conn); len(answer) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%s gave %q and %v", name, answer, err)
			}
		}
	}
	f.wantUntouched()
}

func TestStalledReadersHoldUpNobody(t *testing.T) {
	f := newFixture(t, Config{})
	for range 6 {
		f.produce(openTopic, strings.Repeat("x", 400<<10))
	}
	fetch := fetchOf(openTopic)
	fetch.Version = 4
	deaf := f.signedIn()
	for range 20 {
		must(deaf.Write(new(kmsg.RequestFormatter).AppendRequest(nil, fetch, 1)))
	}
	must(f.signedIn().Write([]byte{0, 0, 1, 0, 0}))
	reader := f.signedIn()
	for range maxConnections {
		f.connect()
	}
	f.produce(closedTopic, "still stored")
	records := call[*kmsg.FetchResponse](reader, 4, fetch).Topics[0].Partitions[0].RecordBatches
	if len(records) == 0 || len(records) > maxFetchBytes {
		t.Errorf("a fetch of everything gave %d bytes", len(records))
	}
}

func TestReadersHaveALimitedNumberOfGroups(t *testing.T) {
	f := newFixture(t, Config{})
	inside := must(f.config.Dial(t.Context()))
	for i := range maxGroups - 1 {
		// A first request to join makes the group, and writes nothing to the disk.
		call[kmsg.Response](inside, 4, &kmsg.JoinGroupRequest{
			Group: fmt.Sprint(groupPrefix, i), SessionTimeoutMillis: 60_000, ProtocolType: "consumer",
			Protocols: make([]kmsg.JoinGroupRequestProtocol, 1),
		})
	}
	for _, try := range []struct {
		group   string
		refused bool
	}{{"last", false}, {"too many", true}, {"last", false}, {"7", false}} {
		_, err := exchange(f.signedIn(), request{body: commitOf(try.group, openTopic, 1)})
		if (err != nil) != try.refused {
			t.Errorf("the group %s gave %v", try.group, err)
		}
	}
}

// The broker's coordinator panics in states that it takes for impossible, which would end the test's process.
func TestNoOrderOfGroupRequestsEndsTheBroker(t *testing.T) {
	f := newFixture(t, Config{})
	for round := range uint64(2) {
		f.gateway.work.SetLimit(rate.Inf)
		var members sync.WaitGroup
		for member := range uint64(6) {
			conn, random := f.signedIn(), rand.New(rand.NewPCG(round, member))
			members.Go(func() { wander(conn, random) })
		}
		members.Wait()
		f.stop()
		f.start()
	}
	f.wantUntouched()
}

// wander sends a member's requests in a random order, until one is left without an answer.
func wander(conn net.Conn, random *rand.Rand) {
	var id string
	var generation int32
	for range 100 {
		instance := []*string{nil, nil, new("a"), new("b")}[random.IntN(4)]
		join := &kmsg.JoinGroupRequest{
			Group: "g", MemberID: []string{"", id, id}[random.IntN(3)], InstanceID: instance, ProtocolType: "consumer",
			SessionTimeoutMillis: 6000, RebalanceTimeoutMillis: random.Int32N(10) - 2,
		}
		for range random.IntN(4) {
			join.Protocols = append(join.Protocols, kmsg.JoinGroupRequestProtocol{Name: fmt.Sprint(random.IntN(3))})
		}
		r := []kmsg.Request{
			join, join, join,
			&kmsg.SyncGroupRequest{Group: "g", MemberID: id, Generation: generation},
			&kmsg.HeartbeatRequest{Group: "g", MemberID: id, Generation: generation},
			&kmsg.LeaveGroupRequest{
				Group: "g", MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: instance}},
			},
		}[random.IntN(6)]
		r.SetVersion(1 + int16(random.IntN(int(offered[kmsg.Key(r.Key())].max))))
		_ = conn.SetDeadline(time.Now().Add(time.Second / 4))
		answer, err := exchange(conn, request{body: r})
		if err != nil {
			return
		}
		if joined, isJoin := answer.(*kmsg.JoinGroupResponse); isJoin && joined.MemberID != "" {
			id, generation = joined.MemberID, joined.Generation
		}
	}
}

func TestReadersAreToldTheGivenAddress(t *testing.T) {
	conn := newFixture(t, Config{Advertised: Address{"outside", 19092}}).signedIn()
	seed := call[*kmsg.MetadataResponse](conn, 9, new(kmsg.MetadataRequest)).Brokers[0]
	coordinator := call[*kmsg.FindCoordinatorResponse](conn, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	if seed.Host != "outside" || seed.Port != 19092 || coordinator.Host != "outside" || coordinator.Port != 19092 {
		t.Errorf("readers are sent to %+v and %+v", seed, coordinator)
	}
}

func TestWithTLSReadersAreToldTheNameThatTheyUsed(t *testing.T) {
	certs := testenv.NewCerts(t)
	f := newFixture(t, Config{TLS: certs.ServerConfig()})
	secure := certs.ClientConfig()
	secure.ServerName = "localhost"
	client := f.client(kgo.DialTLSConfig(secure))
	if brokers := must(kadm.NewClient(client).ListBrokers(t.Context())); brokers[0].Host != "localhost" {
		t.Errorf("readers are sent to %v", brokers)
	}
}
