//! The control side of a lone node, with no shards behind it.

use std::fs;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use corelog_coordination::control::{LogEntry, Stored, Write};
use corelog_coordination::metadata::{
    CreateMode, CreateTopics, Image, NewTopic, Removal, TopicDefaults, TopicRef,
};
use corelog_shard::replication::Report;
use corelog_wire::peer::EntryId;
use corelog_wire::{LeaderEpoch, NodeId, TopicId};
use futures_lite::future::block_on;
use kafka_protocol::ResponseError;
use tempfile::TempDir;

use super::*;
use crate::events::{Event, Events};
use crate::server::shards::Mailboxes;
use crate::settings::Settings;

/// Returns once it serves, with its image then and the later ones.
pub fn start_lone(
    data_dir: &Path,
    settings: &Arc<Settings>,
) -> (Control, Arc<Image>, mpsc::Receiver<Arc<Image>>) {
    let ((events, notifier), (publish, images)) = (Events::new(), mpsc::channel());
    let log = MetadataLog::open(data_dir, settings).unwrap();
    let starting = start(settings, log, "PLAINTEXT://node:7", None, notifier).unwrap();
    events.wait_for(Event::Registered).unwrap();
    assert!(!starting.first_image().is_active(settings.node_id), "it leads before it has shards");
    let control = starting.control.clone();
    let tell = move |update| match update {
        Update::Image(image) => drop(publish.send(image)),
        Update::News(_) => {}
    };
    starting.finish(Mailboxes::new(0).0, tell).unwrap();
    events.wait_for(Event::Serving).unwrap();
    (control, images.try_iter().last().unwrap(), images)
}

fn start_in(disk: &TempDir) -> (Control, Arc<Image>, mpsc::Receiver<Arc<Image>>) {
    start_lone(disk.path(), &Arc::new(Settings::from_pairs(&[("node.id", "0")]).unwrap()))
}

fn create(id: TopicId, name: &str, partitions: i32) -> CreateTopics {
    CreateTopics {
        topics: vec![NewTopic::new(id, name.to_owned())],
        defaults: TopicDefaults { partitions, replication_factor: 1 },
        mode: CreateMode::Create,
    }
}

fn restart(disk: &TempDir, control: &mut Control) -> Arc<Image> {
    control.close();
    let image;
    (*control, image, _) = start_in(disk);
    image
}

#[test]
fn a_restart_keeps_the_cluster_and_raises_leader_epochs() {
    let disk = tempfile::tempdir().unwrap();
    let (mut control, ..) = start_in(&disk);
    block_on(control.create_topics(create(new_topic_id(), "t", 2000))).remove(0).unwrap();
    let [second, third] = [(); 2].map(|()| restart(&disk, &mut control));
    assert_eq!(second.cluster_id().len(), 22);
    assert_eq!(second.cluster_id(), third.cluster_id());
    assert_eq!(second.topic("t").unwrap().id, third.topic("t").unwrap().id);
    let partition = &third.topic("t").unwrap().partitions[1999];
    assert_eq!((partition.leader, partition.leader_epoch), (Some(NodeId(0)), LeaderEpoch(4)));
    assert_eq!(partition.unclean_epoch, None);
    let [earlier, later] = [&second, &third].map(|image| image.node(NodeId(0)).unwrap());
    assert!(later.epoch > earlier.epoch);
    assert_eq!(
        (later.directory, &*later.client_address),
        (earlier.directory, "PLAINTEXT://node:7")
    );
    assert_eq!(read_image(disk.path()).unwrap().0, *third);
}

#[test]
fn a_full_node_starts_again_and_again_and_deletes_without_more_room() {
    let disk = tempfile::tempdir().unwrap();
    let (mut control, ..) = start_in(&disk);
    let ids = [(); 10].map(|()| new_topic_id());
    for (n, id) in ids.into_iter().enumerate() {
        block_on(control.create_topics(create(id, &format!("t{n}"), 10_000))).remove(0).unwrap();
    }
    let length = |name| fs::metadata(disk.path().join(name)).unwrap().len();
    let lengths = || ["metadata/log-0", "metadata/log-1"].map(length);
    let before = lengths();
    for _ in 0..2 {
        assert_eq!(restart(&disk, &mut control).topics().count(), 10);
    }
    block_on(control.delete_topics(vec![TopicRef::Id(ids[0])])).remove(0).unwrap();
    block_on(control.create_topics(create(new_topic_id(), "new", 9_000))).remove(0).unwrap();
    control.close();
    assert_eq!(lengths(), before);
}

#[test]
fn a_log_that_a_later_release_has_raised_stops_the_start_and_is_no_damage() {
    let disk = tempfile::tempdir().unwrap();
    start_in(&disk).0.close();
    let settings = Arc::new(Settings::from_pairs(&[("node.id", "0")]).unwrap());
    let log = MetadataLog::open(disk.path(), &settings).unwrap();
    let Stored { ballot, entries, .. } = log.stored();
    let id = EntryId { index: entries.last().unwrap().id.index + 1, term: ballot.term };
    let entries = vec![LogEntry { id, data: vec![2, 1, 127].into(), members: None }];
    let mut writer = log::Writer::spawn(log, Default::default(), drop).unwrap();
    writer.write(Duration::ZERO, 1, Write { charter: None, ballot, snapshot: None, entries });
    writer.close();
    assert!(matches!(read_image(disk.path()), Err(MetadataError::NewerFormat { version: 2, .. })));

    let (events, notifier) = Events::new();
    let log = MetadataLog::open(disk.path(), &settings).unwrap();
    let starting = start(&settings, log, "PLAINTEXT://node:7", None, notifier).unwrap();
    let failure = events.wait_for(Event::Registered).unwrap_err().to_string();
    assert!(failure.starts_with("The cluster is in format 2,"), "{failure}");
    starting.control.close();
}

#[test]
fn a_change_is_published_before_it_is_answered() {
    let disk = tempfile::tempdir().unwrap();
    let ((control, _, images), id) = (start_in(&disk), new_topic_id());
    block_on(control.create_topics(create(id, "t", 1))).remove(0).unwrap();
    assert!(images.try_recv().unwrap().topic("t").is_some());
    block_on(control.delete_topics(vec![TopicRef::Id(id)])).remove(0).unwrap();
    assert!(images.try_recv().unwrap().is_deleted(id));
    control.report(Report::Removed(vec![Removal::Topic(id)]));
    assert!(!images.recv_timeout(Duration::from_secs(30)).unwrap().is_deleted(id));

    control.close();
    assert_eq!(
        block_on(control.describe_quorum()).unwrap_err().error,
        ResponseError::NotController
    );
}

#[test]
fn a_create_that_is_decided_twice_succeeds_and_never_brings_back_a_deleted_topic() {
    let disk = tempfile::tempdir().unwrap();
    let ((control, ..), id) = (start_in(&disk), new_topic_id());
    let ask = |id| block_on(control.create_topics(create(id, "t", 1))).remove(0);
    assert_eq!([ask(id).unwrap().id, ask(id).unwrap().id], [id; 2]);
    assert_eq!(ask(new_topic_id()).unwrap_err().error, ResponseError::TopicAlreadyExists);
    block_on(control.delete_topics(vec![TopicRef::Id(id)])).remove(0).unwrap();
    assert!(ask(id).unwrap_err().message.contains("deleted"));
}

#[test]
fn no_producer_id_is_given_twice_across_blocks_and_restarts() {
    let disk = tempfile::tempdir().unwrap();
    let mut ids = Vec::new();
    for _ in 0..2 {
        let (control, ..) = start_in(&disk);
        ids.extend((0..1500).map(|_| block_on(control.next_producer_id()).unwrap()));
        control.close();
    }
    assert!(ids.is_sorted_by(|earlier, later| earlier < later));
}
