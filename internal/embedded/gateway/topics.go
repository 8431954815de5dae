package gateway

import (
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// closedPrefix goes before the name of each topic that is not open. No topic's name has a slash, so the broker finds
// none, and its answer has the right shape and tells nothing, not even whether the topic exists.
const closedPrefix = "closed/"

// confine renames a topic of a request, unless it is open.
func (s *session) confine(topic *string) {
	if !slices.Contains(s.config.Topics, *topic) {
		*topic = closedPrefix + (*topic)[:min(len(*topic), maxNameBytes)]
	}
}

// restore gives a topic of an answer the name that the reader asked for, and reports whether it is closed.
func restore(topic *string) (isClosed bool) {
	*topic, isClosed = strings.CutPrefix(*topic, closedPrefix)
	return isClosed
}

var notAllowed = kerr.TopicAuthorizationFailed.Code

func (s *session) metadata(r *kmsg.MetadataRequest) (kmsg.Response, error) {
	wantsAll := r.Topics == nil || (r.Version == 0 && len(r.Topics) == 0)
	if wantsAll {
		for _, topic := range s.config.Topics {
			r.Topics = append(r.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
		}
	}
	for _, topic := range r.Topics {
		s.confine(topic.Topic)
	}
	r.AllowAutoTopicCreation = false
	r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = false, false
	answer, err := ask[*kmsg.MetadataResponse](s, r)
	if err != nil {
		return nil, err
	}
	for i := range answer.Brokers {
		answer.Brokers[i].Host, answer.Brokers[i].Port = s.advertised()
	}
	for i, topic := range answer.Topics {
		if restore(topic.Topic) {
			answer.Topics[i].ErrorCode = notAllowed
		}
	}
	if wantsAll {
		isMissing := func(topic kmsg.MetadataResponseTopic) bool { return topic.ErrorCode != 0 }
		answer.Topics = slices.DeleteFunc(answer.Topics, isMissing)
	}
	return answer, nil
}

func (s *session) fetch(r *kmsg.FetchRequest) (kmsg.Response, error) {
	// The broker's fetch sessions belong to no connection, so with one a reader could go on with the pipeline's.
	const noSession = -1
	r.SessionID, r.SessionEpoch, r.ForgottenTopics = 0, noSession, nil
	r.MaxBytes = min(r.MaxBytes, maxFetchBytes)
	r.MaxWaitMillis = min(r.MaxWaitMillis, int32(maxFetchWait.Milliseconds()))
	for i, topic := range r.Topics {
		s.confine(&r.Topics[i].Topic)
		for j, partition := range topic.Partitions {
			topic.Partitions[j].PartitionMaxBytes = min(partition.PartitionMaxBytes, maxFetchBytes)
		}
	}
	answer, err := ask[*kmsg.FetchResponse](s, r)
	if err != nil {
		return nil, err
	}
	for i, topic := range answer.Topics {
		if restore(&answer.Topics[i].Topic) {
			for j := range topic.Partitions {
				topic.Partitions[j].ErrorCode = notAllowed
			}
		}
	}
	return answer, nil
}

func (s *session) listOffsets(r *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
	for i := range r.Topics {
		s.confine(&r.Topics[i].Topic)
	}
	answer, err := ask[*kmsg.ListOffsetsResponse](s, r)
	if err != nil {
		return nil, err
	}
	for i, topic := range answer.Topics {
		if restore(&answer.Topics[i].Topic) {
			for j := range topic.Partitions {
				topic.Partitions[j].ErrorCode = notAllowed
			}
		}
	}
	return answer, nil
}

func (s *session) offsetForLeaderEpoch(r *kmsg.OffsetForLeaderEpochRequest) (kmsg.Response, error) {
	for i := range r.Topics {
		s.confine(&r.Topics[i].Topic)
	}
	answer, err := ask[*kmsg.OffsetForLeaderEpochResponse](s, r)
	if err != nil {
		return nil, err
	}
	for i, topic := range answer.Topics {
		if restore(&answer.Topics[i].Topic) {
			for j := range topic.Partitions {
				topic.Partitions[j].ErrorCode = notAllowed
			}
		}
	}
	return answer, nil
}

func refuseProduce(r *kmsg.ProduceRequest) (kmsg.Response, error) {
	if r.Acks == 0 {
		return nil, errors.New("readers may not produce") // This producer reads no answer.
	}
	answer := r.ResponseKind().(*kmsg.ProduceResponse)
	for _, topic := range r.Topics {
		refused := kmsg.ProduceResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			refusal := kmsg.NewProduceResponseTopicPartition()
			refusal.Partition, refusal.ErrorCode = partition.Partition, notAllowed
			refused.Partitions = append(refused.Partitions, refusal)
		}
		answer.Topics = append(answer.Topics, refused)
	}
	return answer, nil
}
