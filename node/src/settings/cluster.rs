//! The settings that the controller acts on, and the values that are in force for them.

use corelog_coordination::control::Timings;
use corelog_coordination::limits::{DEFAULT_MIN_IN_SYNC, DEFAULT_REPLICAS};
use corelog_coordination::metadata::{ClusterDefaults, Image, Topic, TopicDefaults};

use super::Settings;

const FACTOR: &str = "default.replication.factor";
const MIN_IN_SYNC: &str = "min.insync.replicas";
const UNCLEAN: &str = "unclean.leader.election.enable";

/// What a coordinators' topic is made with.
#[derive(Debug)]
pub struct InternalTopic {
    pub partitions: i32,
    pub replicas: usize,
    pub min_in_sync: Option<i32>,
    pub segment_bytes: u64,
}

impl InternalTopic {
    /// The controller adds more later.
    pub fn replication_factor(&self, image: &Image) -> i16 {
        open_nodes(image).clamp(1, self.replicas) as i16
    }
}

impl Settings {
    pub fn topic_defaults(&self) -> TopicDefaults {
        let replication_factor =
            if self.values.is_given(FACTOR) { self.values.get(FACTOR) } else { -1 };
        TopicDefaults { partitions: self.num_partitions, replication_factor }
    }

    pub fn cluster_defaults(&self) -> ClusterDefaults {
        let minimum = u16::try_from(self.values.get::<i32>(MIN_IN_SYNC)).unwrap_or(u16::MAX);
        ClusterDefaults {
            min_in_sync: self.values.is_given(MIN_IN_SYNC).then_some(minimum),
            unclean_election: self.values.get(UNCLEAN),
        }
    }

    /// The usual timings, in proportion to `broker.session.timeout.ms`.
    pub fn timings(&self) -> Timings {
        let (usual, session) = (Timings::default(), self.session_timeout);
        let scale = session.div_duration_f64(usual.session);
        Timings {
            heartbeat: usual.heartbeat.mul_f64(scale),
            lease: usual.lease.mul_f64(scale),
            session,
            election: usual.election.mul_f64(scale),
            stuck_shard: usual.stuck_shard.mul_f64(scale),
            slow_io: usual.slow_io.max(2 * session),
            stop: usual.stop.max(2 * session),
            ..usual
        }
    }

    /// The value of a topic's setting, or else of this node's, where the cluster decides it.
    pub fn cluster_value(
        &self,
        image: &Image,
        topic: Option<&Topic>,
        name: &str,
    ) -> Option<String> {
        let (defaults, is_large) = (image.defaults(), image.nodes().count() >= DEFAULT_REPLICAS);
        let by_size = |large: usize| if is_large { large } else { 1 };
        Some(match (name, topic) {
            (_, Some(topic)) if topic.settings.contains_key(name) => return None,
            (MIN_IN_SYNC, Some(topic)) => {
                let minima = topic.partitions.iter().map(|partition| partition.min_in_sync);
                defaults.min_in_sync.or(minima.max())?.to_string()
            }
            (MIN_IN_SYNC, None) => {
                defaults.min_in_sync.map_or(by_size(DEFAULT_MIN_IN_SYNC), usize::from).to_string()
            }
            (UNCLEAN, _) => defaults.unclean_election.to_string(),
            (FACTOR, None) if !self.values.is_given(FACTOR) => {
                by_size(DEFAULT_REPLICAS).to_string()
            }
            _ => return None,
        })
    }
}

fn open_nodes(image: &Image) -> usize {
    image.nodes().filter(|node| !node.draining).count()
}
