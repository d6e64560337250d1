//! What an operator must be told of partitions that may have lost acknowledged records.

use super::{Image, Partition, TopicChange};
use crate::limits::MAX_LOSS_WARNINGS;

/// Log lines for the partitions that have begun to wait for an unclean election since `earlier`,
/// or have had one. Against an empty image, they are for all that wait.
pub fn loss_warnings(earlier: &Image, image: &Image) -> Vec<String> {
    let (mut warnings, mut unnamed) = (Vec::new(), 0_usize);
    for change in image.changes_since(earlier) {
        let (TopicChange::Created(topic) | TopicChange::Changed(topic)) = change else { continue };
        let known = earlier.topic_by_id(topic.id);
        for (id, now) in topic.identified() {
            let (name, index) = (&topic.name, id.index);
            let before = known.and_then(|topic| topic.partition(index));
            let waits = has_no_complete_copy(now) && !before.is_some_and(has_no_complete_copy);
            let was_elected = before.is_some_and(|it| it.unclean_epoch != now.unclean_epoch);
            if warnings.len() == MAX_LOSS_WARNINGS {
                unnamed += usize::from(waits || was_elected);
            } else if waits {
                warnings.push(format!(
                    "partition {index} of topic {name} has no leader, since no replica is known \
                     to have all its acknowledged records. To accept the loss and go on with what \
                     is left, run `corelog cluster elect {name} -p {index} --unclean`"
                ));
            } else if was_elected {
                warnings.push(format!(
                    "partition {index} of topic {name} has had an unclean election: acknowledged \
                     records may be lost, and their offsets used again"
                ));
            }
        }
    }
    if unnamed > 0 {
        warnings.push(format!(
            "{unnamed} more partitions may have lost acknowledged records. `corelog cluster \
             status` lists those that have no leader"
        ));
    }
    warnings
}

/// No node's return would give it a leader.
fn has_no_complete_copy(partition: &Partition) -> bool {
    partition.in_sync.is_empty() && partition.eligible.is_empty()
}
