//! The settings of transactions and of their topic.

use corelog_coordination::transactions::Config;

use super::cluster::InternalTopic;
use super::values::Values;

#[derive(Debug)]
pub struct TransactionSettings {
    pub coordinator: Config,
    pub topic: InternalTopic,
}

impl TransactionSettings {
    pub(super) fn read(values: &Values) -> TransactionSettings {
        let min_in_sync = "transaction.state.log.min.isr";
        TransactionSettings {
            coordinator: Config {
                max_timeout_ms: values.get("transaction.max.timeout.ms"),
                expiration_ms: values.get("transactional.id.expiration.ms"),
            },
            topic: InternalTopic {
                partitions: values.get("transaction.state.log.num.partitions"),
                replicas: values.get("transaction.state.log.replication.factor"),
                min_in_sync: values.is_given(min_in_sync).then(|| values.get(min_in_sync)),
                segment_bytes: values.get("transaction.state.log.segment.bytes"),
            },
        }
    }
}
