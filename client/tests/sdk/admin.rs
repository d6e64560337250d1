//! Topics, settings, offsets and groups, through the admin client.

use std::time::Duration;

use corelog_client::admin::{Admin, Changes, NewTopic, Offsets, Source};
use corelog_client::{Client, Error, ErrorKind, GroupProtocol, Position, Record, TopicPartition};
use corelog_testbed::{Broker, Kind};

use crate::support::{connect, in_time, unique};

on_both_brokers!(
    a_topic_is_created_grown_and_deleted,
    refusals_name_their_cause,
    settings_are_changed_all_or_none_and_tell_their_source,
    positions_become_offsets_and_records_before_them_are_deleted,
    a_groups_offsets_are_set_and_its_lag_follows,
    members_of_both_protocols_are_described_and_protect_their_group,
);

/// A topic whose every partition has `count` records, with the timestamps 1000, 2000 and so on.
async fn filled(client: &Client, partitions: i32, count: i64) -> Vec<TopicPartition> {
    let topic = unique("admin");
    let new = NewTopic::new(&topic).partitions(partitions).setting("retention.ms", "-1");
    client.admin().create_topic(new).await.unwrap();
    let (producer, mut deliveries) = (client.producer().build().unwrap(), Vec::new());
    for partition in 0..partitions {
        for second in 1..=count {
            let record = Record::new(&topic, "v").partition(partition).timestamp(second * 1000);
            deliveries.push(producer.enqueue(record).await.unwrap());
        }
    }
    futures_util::future::try_join_all(deliveries).await.unwrap();
    (0..partitions).map(|partition| TopicPartition::new(&*topic, partition)).collect()
}

fn at(partitions: &[TopicPartition], positions: &[Position]) -> Vec<(TopicPartition, Position)> {
    partitions.iter().cloned().zip(positions.iter().copied().cycle()).collect()
}

fn values(offsets: Result<Offsets, Error>) -> Vec<i64> {
    offsets.unwrap().into_values().collect()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    assert!(!error.is_retriable());
}

pub async fn eventually(what: &str, condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    in_time(what, wait).await;
}

async fn a_topic_is_created_grown_and_deleted(kind: Kind) {
    let (admin, name) = (connect(kind).await.admin(), unique("admin"));
    let listed = async || admin.list_topics().await.unwrap().into_iter().find(|t| t.name == name);
    admin.create_topic(NewTopic::new(&name).partitions(2).replicas(1)).await.unwrap();
    admin.grow_topic(&name, 3).await.unwrap();
    let topic = admin.describe_topic(&name).await.unwrap();
    let broker = admin.describe_cluster().await.unwrap().brokers[0].id;
    let places: Vec<_> =
        topic.partitions.iter().map(|p| (p.partition, p.leader, &*p.replicas)).collect();
    let replicas = [broker];
    assert_eq!(places, [0, 1, 2].map(|number| (number, Some(broker), &replicas[..])));
    assert_eq!(listed().await, Some(topic));
    admin.delete_topic(&name).await.unwrap();
    assert_eq!(listed().await, None);
}

async fn refusals_name_their_cause(kind: Kind) {
    use ErrorKind::{AlreadyExists, InvalidInput, NotFound};
    let (admin, name) = (connect(kind).await.admin(), unique("admin"));
    let new = || NewTopic::new(&name);
    let first = [TopicPartition::new(&*name, 0)];
    assert_refused(admin.describe_topic(&name).await, NotFound, &name);
    assert_refused(admin.delete_topic(&name).await, NotFound, &name);
    assert_refused(admin.grow_topic(&name, 2).await, NotFound, &name);
    assert_refused(admin.topic_settings(&name).await, NotFound, &name);
    assert_refused(admin.offsets(at(&first, &[Position::End])).await, NotFound, &name);
    assert_refused(admin.describe_group(&name).await, NotFound, &name);
    assert_refused(admin.delete_group(&name).await, NotFound, &name);
    assert_refused(admin.broker_settings(99).await, NotFound, "broker 99");
    assert_refused(admin.create_topic(NewTopic::new("a b")).await, InvalidInput, "a b");
    assert_refused(admin.create_topic(new().replicas(3)).await, InvalidInput, "3");
    assert_refused(
        admin.create_topic(new().setting("no.such", "1")).await,
        InvalidInput,
        "no.such",
    );
    admin.create_topic(new()).await.unwrap();
    assert_refused(admin.create_topic(new()).await, AlreadyExists, &name);
    assert_refused(admin.offsets(at(&first, &[Position::Committed])).await, InvalidInput, "group");
    let beyond = [(TopicPartition::new(&*name, 7), Position::Offset(0))];
    assert_refused(admin.delete_records(beyond).await, NotFound, "no partition 7");
}

async fn settings_are_changed_all_or_none_and_tell_their_source(kind: Kind) {
    let (admin, name) = (connect(kind).await.admin(), unique("admin"));
    let new = NewTopic::new(&name).setting("retention.ms", "5000").setting("segment.ms", "6000");
    admin.create_topic(new).await.unwrap();
    let mixed = Changes::new().set("segment.ms", "1").set("retention.bytes", "many");
    assert_refused(admin.alter_topic(&name, mixed).await, ErrorKind::InvalidInput, "many");
    let changes = Changes::new().reset("retention.ms").set("cleanup.policy", "compact");
    admin.alter_topic(&name, changes).await.unwrap();
    eventually("the new settings", async || {
        let settings = admin.topic_settings(&name).await.unwrap();
        let own = settings.iter().filter(|setting| setting.source == Source::Topic);
        let own = own.map(|setting| (&*setting.name, setting.value.as_deref().unwrap()));
        own.eq([("cleanup.policy", "compact"), ("segment.ms", "6000")])
    })
    .await;

    let broker = admin.describe_cluster().await.unwrap().brokers[0].id;
    let settings = admin.broker_settings(broker).await.unwrap();
    let source = |name| settings.iter().find(|setting| setting.name == name).unwrap().source;
    assert_eq!(
        (source("log.dirs"), source("message.max.bytes")),
        (Source::Broker, Source::Default)
    );
}

async fn positions_become_offsets_and_records_before_them_are_deleted(kind: Kind) {
    use Position::{End, Offset, Start, Time};
    let client = connect(kind).await;
    let (admin, partitions) = (client.admin(), filled(&client, 5, 10).await);
    let positions = at(&partitions, &[Start, End, Time(3500), Time(99_000), Time(-1)]);
    assert_eq!(values(admin.offsets(positions.clone()).await), [0, 10, 3, 10, 0]);

    for wrong in [-1, 11] {
        let outcome = admin.delete_records(at(&partitions, &[End, Offset(wrong)])).await;
        assert_refused(outcome, ErrorKind::OffsetOutOfRange, "ends at 10");
    }
    assert_eq!(values(admin.delete_records(positions).await), [0, 10, 3, 10, 0]);
    assert_eq!(
        values(admin.delete_records(at(&partitions, &[Offset(2)])).await),
        [2, 10, 3, 10, 2]
    );
    assert_eq!(values(admin.offsets(at(&partitions, &[Start])).await), [2, 10, 3, 10, 2]);
}

async fn lags(admin: &Admin, group: &str) -> Vec<Option<i64>> {
    admin.group_lag(group).await.unwrap().iter().map(|progress| progress.lag).collect()
}

async fn a_groups_offsets_are_set_and_its_lag_follows(kind: Kind) {
    use Position::{End, Offset, Start, Time};
    let client = connect(kind).await;
    let (admin, group, partitions) = (client.admin(), unique("g"), filled(&client, 3, 10).await);
    let set = admin.set_group_offsets(&group, at(&partitions, &[Start, Time(5000), End])).await;
    assert_eq!(values(set), [0, 4, 10]);
    let wrong = admin.set_group_offsets(&group, at(&partitions, &[End, Offset(11)])).await;
    assert_refused(wrong, ErrorKind::OffsetOutOfRange, "11");
    assert_eq!(values(admin.group_offsets(&group).await), [0, 4, 10]);
    assert_eq!(lags(&admin, &group).await, [10, 6, 0].map(Some));
    admin.delete_records(at(&partitions, &[Offset(3)])).await.unwrap();
    assert_eq!(lags(&admin, &group).await, [7, 6, 0].map(Some));
    admin.delete_group(&group).await.unwrap();
    assert!(admin.group_offsets(&group).await.unwrap().is_empty());
}

async fn members_of_both_protocols_are_described_and_protect_their_group(kind: Kind) {
    let client = connect(kind).await;
    let (admin, partitions) = (client.admin(), filled(&client, 2, 1).await);
    for (protocol, word) in
        [(GroupProtocol::Classic, "classic"), (GroupProtocol::Consumer, "consumer")]
    {
        let group = unique("g");
        let builder = client.consumer().group(&group).group_protocol(protocol);
        let mut consumer = builder.build().unwrap();
        consumer.subscribe([partitions[0].topic()]).unwrap();
        in_time("a record", consumer.recv()).await.unwrap();

        let info = admin.describe_group(&group).await.unwrap();
        let [member] = &info.members[..] else { panic!("{info:?}") };
        assert_eq!((&*info.protocol, &*info.state), (word, "Stable"));
        assert_eq!((&*member.client_id, &*member.host), ("corelog-client", "127.0.0.1"));
        assert_eq!(member.partitions, partitions);
        let progress = admin.group_lag(&group).await.unwrap();
        let owners: Vec<_> = progress.iter().map(|each| (each.member.as_ref(), each.end)).collect();
        assert_eq!(owners, [(Some(&member.id), Some(1)); 2]);
        let groups = admin.list_groups().await.unwrap();
        assert!(groups.iter().any(|listed| listed.name == group && listed.protocol == word));

        let rewind = || admin.set_group_offsets(&group, at(&partitions, &[Position::Start]));
        assert_refused(rewind().await, ErrorKind::Broker, "live members");
        assert_refused(admin.delete_group(&group).await, ErrorKind::Broker, "live members");
        consumer.close().await.unwrap();
        rewind().await.unwrap();
        admin.delete_group(&group).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn calls_from_another_task_wait_for_a_broker_that_restarts() {
    let mut broker = Broker::start(Kind::Corelog, &[]);
    let client = Client::connect(broker.address()).await.unwrap();
    let (admin, partitions) = (client.admin(), filled(&client, 2, 3).await);
    broker.kill();
    // Spawning also proves that the futures are `Send`.
    let calls = tokio::spawn(async move {
        let ends = at(&partitions, &[Position::End]);
        let (topic, groups) = (NewTopic::new("later"), admin.list_groups());
        tokio::try_join!(admin.offsets(ends.clone()), admin.create_topic(topic), groups)?;
        admin.grow_topic("later", 2).await?;
        admin.alter_topic("later", Changes::new()).await?;
        admin.topic_settings("later").await?;
        admin.delete_topic("later").await?;
        admin.set_group_offsets("g", ends.clone()).await?;
        admin.group_lag("g").await?;
        admin.delete_records(ends).await
    });
    broker.start_again();
    assert_eq!(values(calls.await.unwrap()), [3, 3]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn requests_reach_each_leader_and_coordinator_of_a_kafka_cluster() {
    let mut brokers = Broker::kafka_cluster(2, &["broker.heartbeat.interval.ms=200"]);
    let client = Client::connect(brokers[0].address()).await.unwrap();
    let admin = client.admin();
    eventually("both brokers", async || admin.describe_cluster().await.unwrap().brokers.len() == 2)
        .await;
    let partitions = filled(&client, 2, 3).await;
    let topic = admin.describe_topic(partitions[0].topic()).await.unwrap();
    assert_ne!(topic.partitions[0].leader, topic.partitions[1].leader);
    let positions = at(&partitions, &[Position::Offset(1), Position::Time(3000)]);
    let groups = ["a", "b", "c", "d"];
    for group in groups {
        admin.set_group_offsets(group, positions.clone()).await.unwrap();
        assert_eq!(lags(&admin, group).await, [Some(2), Some(1)]);
    }
    assert!(admin.list_groups().await.unwrap().iter().map(|group| &group.name).eq(groups));
    assert_eq!(values(admin.delete_records(positions).await), [1, 2]);
    crate::operating::a_partition_is_moved(&client, || brokers[1].stop()).await;
}
