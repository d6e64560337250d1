package main

import (
	"crypto/rand"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sessionTimeoutMs   = 45_000
	rebalanceTimeoutMs = 60_000
)

// A group follows what its members own. It has settled when each has its equal share, in one
// generation or epoch. A partition with two owners ends the program.
type group struct {
	id, topic           string
	members, partitions int
	settled             chan struct{}
	leaving             chan struct{}

	mutex  sync.Mutex
	owners map[int32]*member
	// How many members have a full share, by generation or epoch.
	satisfied map[int32]int
}

type member struct {
	*connection
	group *group
	id    string
	epoch int32
	owned []int32
}

func (m *member) own(epoch int32, partitions []int32) {
	g := m.group
	g.mutex.Lock()
	defer g.mutex.Unlock()
	share := g.partitions / g.members
	if len(m.owned) == share {
		g.satisfied[m.epoch]--
	}
	for _, partition := range m.owned {
		delete(g.owners, partition)
	}
	m.epoch, m.owned = epoch, partitions
	for _, partition := range partitions {
		if g.owners[partition] != nil {
			log.Fatalf("partition %d has two owners", partition)
		}
		g.owners[partition] = m
	}
	if len(partitions) == share {
		g.satisfied[epoch]++
	}
	if g.satisfied[epoch] == g.members {
		select {
		case g.settled <- struct{}{}:
		default:
		}
	}
}

// pause returns false if the member is to leave.
func (m *member) pause(duration time.Duration) bool {
	select {
	case <-m.group.leaving:
		return false
	case <-time.After(duration):
		return true
	}
}

// runClassic is an eager member. It gives everything up before it joins again.
func (m *member) runClassic(heartbeatInterval time.Duration) {
	for isStaying := true; isStaying; {
		m.own(-1, nil)
		if !m.joinAndSync() {
			continue
		}
		for isStaying = m.pause(heartbeatInterval); isStaying; isStaying = m.pause(heartbeatInterval) {
			heartbeat := &kmsg.HeartbeatRequest{Group: m.group.id, Generation: m.epoch, MemberID: m.id}
			code := call[*kmsg.HeartbeatResponse](m.connection, 4, heartbeat).ErrorCode
			if code == rebalanceInProgress {
				break
			}
			expectSuccess("a heartbeat", code)
		}
	}
	m.own(-1, nil)
	leave := &kmsg.LeaveGroupRequest{Group: m.group.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}}
	expectSuccess("leaving", call[*kmsg.LeaveGroupResponse](m.connection, 5, leave).ErrorCode)
}

func (m *member) joinAndSync() bool {
	g := m.group
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{g.topic}}
	joined := call[*kmsg.JoinGroupResponse](m.connection, 9, &kmsg.JoinGroupRequest{
		Group:                  g.id,
		SessionTimeoutMillis:   sessionTimeoutMs,
		RebalanceTimeoutMillis: rebalanceTimeoutMs,
		MemberID:               m.id,
		ProtocolType:           "consumer",
		Protocols:              []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	})
	m.id = joined.MemberID
	if joined.ErrorCode == memberIDRequired {
		return false
	}
	expectSuccess("joining", joined.ErrorCode)

	request := &kmsg.SyncGroupRequest{
		Group:        g.id,
		Generation:   joined.Generation,
		MemberID:     m.id,
		ProtocolType: joined.ProtocolType,
		Protocol:     joined.Protocol,
	}
	// Only the leader is told of the members.
	for index, each := range joined.Members {
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: g.topic}
		for partition := index; partition < g.partitions; partition += len(joined.Members) {
			share.Partitions = append(share.Partitions, int32(partition))
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{share}}
		request.GroupAssignment = append(request.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: each.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	synced := call[*kmsg.SyncGroupResponse](m.connection, 5, request)
	if synced.ErrorCode == rebalanceInProgress {
		return false
	}
	expectSuccess("syncing", synced.ErrorCode)
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(synced.MemberAssignment); err != nil {
		log.Fatal(err)
	}
	m.own(joined.Generation, assignment.Topics[0].Partitions)
	return true
}

// runConsumer acknowledges a new assignment at once, as Java's client does.
func (m *member) runConsumer(heartbeatInterval time.Duration) {
	m.id = rand.Text()
	next := func(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
		request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		request.Group, request.MemberID, request.MemberEpoch = m.group.id, m.id, epoch
		return request
	}
	send := func(request *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
		response := call[*kmsg.ConsumerGroupHeartbeatResponse](m.connection, 1, request)
		expectSuccess("a heartbeat", response.ErrorCode)
		return response
	}

	request := next(0)
	request.RebalanceTimeoutMillis = rebalanceTimeoutMs
	request.SubscribedTopicNames = []string{m.group.topic}
	request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for {
		response := send(request)
		if told := time.Duration(response.HeartbeatIntervalMillis) * time.Millisecond; told != heartbeatInterval {
			log.Fatalf("the broker's heartbeat interval is %v, and not %v", told, heartbeatInterval)
		}
		request = next(response.MemberEpoch)
		owned := m.owned
		if response.Assignment != nil {
			owned = nil
			request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
			for _, topic := range response.Assignment.Topics {
				owned = slices.Sorted(slices.Values(topic.Partitions))
				request.Topics = append(request.Topics,
					kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic.TopicID, Partitions: owned})
			}
		}
		isUnchanged := slices.Equal(owned, m.owned)
		m.own(response.MemberEpoch, owned)
		if isUnchanged && !m.pause(heartbeatInterval) {
			break
		}
	}
	m.own(-1, nil)
	send(next(-1))
}

// settle times a new group whose members, already connected, all start at once.
func settle(address, topic, protocol string, members, partitions int, heartbeatInterval time.Duration) {
	g := &group{
		id: "settling-" + rand.Text(), topic: topic, members: members, partitions: partitions,
		settled: make(chan struct{}, 1), leaving: make(chan struct{}),
		owners: map[int32]*member{}, satisfied: map[int32]int{},
	}
	run := map[string]func(*member, time.Duration){
		"classic":  (*member).runClassic,
		"consumer": (*member).runConsumer,
	}[protocol]
	var all []*member
	for range members {
		each := &member{connection: dial(address), group: g}
		each.committed(g.id, topic)
		all = append(all, each)
	}

	var running sync.WaitGroup
	began := ready()
	for _, each := range all {
		running.Go(func() { run(each, heartbeatInterval) })
	}
	<-g.settled
	report(map[string]float64{"seconds": time.Since(began).Seconds()})

	waitForInput()
	close(g.leaving)
	running.Wait()
}
