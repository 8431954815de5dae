package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// groupPrefix goes before the name of each reader's group in the broker. So a reader may choose any name, even that of
// one of the pipeline's groups, and always gets a group of its own.
const groupPrefix = "reader/"

// own renames a group of a request.
func own(group *string) error {
	if len(*group) > maxNameBytes {
		return fmt.Errorf("a group's name has more than %d bytes", maxNameBytes)
	}
	*group = groupPrefix + *group
	return nil
}

// inOwnGroup sends on a request whose answer names no group and no topic. It may make so many changes on the disk.
func (s *session) inOwnGroup(ctx context.Context, r kmsg.Request, group *string, changes int) (kmsg.Response, error) {
	if err := errors.Join(own(group), s.spend(ctx, changes*diskWork)); err != nil {
		return nil, err
	}
	return ask[kmsg.Response](s, r)
}

func (s *session) findCoordinator(r *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	const ofGroup = 0
	if r.CoordinatorType != ofGroup {
		answer := r.ResponseKind().(*kmsg.FindCoordinatorResponse)
		answer.ErrorCode = kerr.TransactionalIDAuthorizationFailed.Code
		return answer, nil
	}
	if err := own(&r.CoordinatorKey); err != nil {
		return nil, err
	}
	answer, err := ask[*kmsg.FindCoordinatorResponse](s, r)
	if err != nil {
		return nil, err
	}
	answer.Host, answer.Port = s.advertised()
	return answer, nil
}

func (s *session) joinGroup(ctx context.Context, r *kmsg.JoinGroupRequest) (kmsg.Response, error) {
	if r.InstanceID != nil && len(*r.InstanceID) > maxNameBytes {
		return nil, fmt.Errorf("a group instance id has more than %d bytes", maxNameBytes)
	}
	// The broker panics if a member has no protocol, or one of them twice. A client may well list one twice.
	seen := map[string]bool{}
	r.Protocols = slices.DeleteFunc(r.Protocols, func(protocol kmsg.JoinGroupRequestProtocol) bool {
		isRepeat := seen[protocol.Name]
		seen[protocol.Name] = true
		return isRepeat
	})
	refusal := r.ResponseKind().(*kmsg.JoinGroupResponse)
	if len(r.Protocols) == 0 {
		refusal.ErrorCode = kerr.InconsistentGroupProtocol.Code
		return refusal, nil
	}
	if err := s.admit(ctx, r.Group); err != nil {
		return nil, err
	}
	r.RebalanceTimeoutMillis = min(r.RebalanceTimeoutMillis, int32(maxRebalance.Milliseconds()))
	return s.inOwnGroup(ctx, r, &r.Group, 1)
}

func (s *session) offsetCommit(ctx context.Context, r *kmsg.OffsetCommitRequest) (kmsg.Response, error) {
	type place struct {
		topic     string
		partition int32
	}
	// The broker syncs its disk for each partition, and serves nobody else meanwhile.
	places := map[place]bool{}
	for i, topic := range r.Topics {
		s.confine(&r.Topics[i].Topic)
		for _, partition := range topic.Partitions {
			at := place{topic.Topic, partition.Partition}
			if places[at] {
				return nil, errors.New("a commit names a partition twice")
			}
			if partition.Metadata != nil && len(*partition.Metadata) > maxCommitNoteBytes {
				return nil, fmt.Errorf("a commit's metadata has more than %d bytes", maxCommitNoteBytes)
			}
			places[at] = true
		}
	}
	if err := s.admit(ctx, r.Group); err != nil {
		return nil, err
	}
	response, err := s.inOwnGroup(ctx, r, &r.Group, len(places))
	if err != nil {
		return nil, err
	}
	answer := response.(*kmsg.OffsetCommitResponse)
	for i, topic := range answer.Topics {
		if restore(&answer.Topics[i].Topic) {
			for j := range topic.Partitions {
				topic.Partitions[j].ErrorCode = notAllowed
			}
		}
	}
	return answer, nil
}

// offsetFetch need not confine its topics, because a reader's group has commits only in the open ones.
func (s *session) offsetFetch(r *kmsg.OffsetFetchRequest) (kmsg.Response, error) {
	if err := own(&r.Group); err != nil {
		return nil, err
	}
	// The broker's error for an unknown group needs a version that can hold it.
	asked := *r
	asked.Version = offered[kmsg.OffsetFetch].max
	answer, err := ask[*kmsg.OffsetFetchResponse](s, &asked)
	if err != nil {
		return nil, err
	}
	answer.Version = r.Version
	if answer.ErrorCode != kerr.GroupIDNotFound.Code {
		return answer, nil
	}
	// Kafka says that a new group has no commits. Clients that assign partitions themselves, as Flink does, need that.
	const none = -1
	answer.ErrorCode = 0
	for _, topic := range r.Topics {
		empty := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			empty.Partitions = append(empty.Partitions, kmsg.OffsetFetchResponseTopicPartition{
				Partition: partition, Offset: none, LeaderEpoch: none, Metadata: new(""),
			})
		}
		answer.Topics = append(answer.Topics, empty)
	}
	return answer, nil
}

func (s *session) listGroups(r *kmsg.ListGroupsRequest) (*kmsg.ListGroupsResponse, error) {
	answer, err := ask[*kmsg.ListGroupsResponse](s, r)
	if err != nil {
		return nil, err
	}
	all := answer.Groups
	answer.Groups = nil
	for _, group := range all {
		if name, isReaders := strings.CutPrefix(group.Group, groupPrefix); isReaders {
			group.Group = name
			answer.Groups = append(answer.Groups, group)
		}
	}
	return answer, nil
}

func (s *session) describeGroups(r *kmsg.DescribeGroupsRequest) (kmsg.Response, error) {
	// Each repeat of a name would have the broker copy that group's members again.
	r.Groups = slices.Compact(slices.Sorted(slices.Values(r.Groups)))
	for i := range r.Groups {
		if err := own(&r.Groups[i]); err != nil {
			return nil, err
		}
	}
	r.IncludeAuthorizedOperations = false
	answer, err := ask[*kmsg.DescribeGroupsResponse](s, r)
	if err != nil {
		return nil, err
	}
	for i, group := range answer.Groups {
		answer.Groups[i].Group = strings.TrimPrefix(group.Group, groupPrefix)
	}
	return answer, nil
}

// groupCount holds the readers' groups as the broker last listed them, and the one that was then admitted.
type groupCount struct {
	mu    sync.Mutex
	names []string
}

// admit fails if the group would be one too many. The broker keeps a group for a week after its last use.
func (s *session) admit(ctx context.Context, group string) error {
	s.groups.mu.Lock()
	defer s.groups.mu.Unlock()
	if slices.Contains(s.groups.names, group) {
		return nil
	}
	if err := s.spend(ctx, diskWork); err != nil {
		return err
	}
	listed, err := s.listGroups(kmsg.NewPtrListGroupsRequest())
	if err != nil {
		return err
	}
	s.groups.names = nil
	for _, known := range listed.Groups {
		s.groups.names = append(s.groups.names, known.Group)
	}
	if len(s.groups.names) >= maxGroups && !slices.Contains(s.groups.names, group) {
		return fmt.Errorf("readers have %d groups already: use one of those", maxGroups)
	}
	s.groups.names = append(s.groups.names, group)
	return nil
}
