package stage

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// laneBalancer balances a stage's main topic, cooperatively, and gives each partition of its overflow topic to the
// owner of the main partition with the same number. A key then has one owner, whichever lane its events take.
type laneBalancer struct {
	kgo.GroupBalancer
	stage kafka.Stage
}

func newBalancer(stage kafka.Stage) kgo.GroupBalancer {
	if stage.Overflow == "" {
		return kgo.CooperativeStickyBalancer()
	}
	return laneBalancer{kgo.CooperativeStickyBalancer(), stage}
}

func (laneBalancer) ProtocolName() string { return "cooperative-sticky-lanes" }

func (b laneBalancer) MemberBalancer(
	members []kmsg.JoinGroupResponseMember,
) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	balancer, err := kgo.NewConsumerBalancer(b, members)
	if err != nil {
		return nil, nil, err
	}
	return balancer, balancer.MemberTopics(), nil
}

func (b laneBalancer) Balance(group *kgo.ConsumerBalancer, partitions map[string]int32) kgo.IntoSyncAssignment {
	sticky := b.GroupBalancer.(kgo.ConsumerBalancerBalance)
	mainLane := map[string]int32{b.stage.Topic: partitions[b.stage.Topic]}
	plan := sticky.Balance(group, mainLane).(*kgo.BalancePlan)
	assigned := plan.AsMemberIDMap()
	group.EachMember(func(member *kmsg.JoinGroupResponseMember, _ *kmsg.ConsumerMemberMetadata) {
		for _, partition := range assigned[member.MemberID][b.stage.Topic] {
			if partition < partitions[b.stage.Overflow] {
				plan.AddPartition(member, b.stage.Overflow, partition)
			}
		}
	})
	plan.AdjustCooperative(group)
	return plan
}
