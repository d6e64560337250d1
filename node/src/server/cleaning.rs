//! When a shard applies retention, compacts and scrubs, and by which settings. The store does the
//! work.
//!
//! They have a task each, so that a long compaction never keeps retention from freeing space.

use std::rc::Rc;
use std::time::Instant;

use corelog_shard::{Scrub, runtime};
use corelog_wire::PartitionId;
use futures_util::{StreamExt, stream};
use tracing::info;

use super::Shard;
use crate::limits::{CONCURRENT_RETENTIONS, FIRST_RETENTION_WITHIN};
use crate::settings::TopicSettings;

pub(super) fn start(shard: &Rc<Shard>) {
    runtime::spawn(retain_for_ever(shard.clone()));
    runtime::spawn(compact_for_ever(shard.clone()));
    let (settings, shards) = (&shard.context.settings, shard.mailboxes.ids().count() as u64);
    if settings.scrub_bytes_per_second > 0 {
        let bytes_per_second = settings.scrub_bytes_per_second.div_ceil(shards);
        let scrub = Scrub { bytes_per_second, interval: settings.scrub_interval };
        runtime::spawn(shard.store.clone().scrub_for_ever(scrub));
    }
}

/// As they are now. `None` once the topic is gone or the node is stopping.
fn settings_of(shard: &Shard, id: PartitionId) -> Option<TopicSettings> {
    let settings = shard.routes().by_id(id.topic.0).ok()?.settings;
    (!shard.is_stopping.get()).then_some(settings)
}

async fn retain_for_ever(shard: Rc<Shard>) {
    let interval = shard.context.settings.retention_check_interval;
    runtime::sleep(interval.min(FIRST_RETENTION_WITHIN)).await;
    loop {
        let owned = shard.routes().owned_by(shard.id);
        for some in owned.chunks(16 * CONCURRENT_RETENTIONS) {
            stream::iter(some)
                .for_each_concurrent(CONCURRENT_RETENTIONS, |&id| retain(&shard, id))
                .await;
            runtime::yield_if_needed().await;
        }
        runtime::sleep(interval).await;
    }
}

async fn retain(shard: &Shard, id: PartitionId) {
    if let Some(settings) = settings_of(shard, id) {
        // A follower takes over its leader's log start, and only removes what lies below that.
        let retention = shard.replicas.leads(id).map(|_| settings.retention);
        shard.store.retain(id, retention.unwrap_or_default()).await;
    }
}

async fn compact_for_ever(shard: Rc<Shard>) {
    loop {
        let mut has_compacted = false;
        for id in dirtiest_first(&shard).await {
            has_compacted |= compact(&shard, id).await.is_some();
        }
        if !has_compacted {
            runtime::sleep(shard.context.settings.cleaner_backoff).await;
        }
    }
}

async fn dirtiest_first(shard: &Shard) -> Vec<PartitionId> {
    let (routes, mut due) = (shard.routes(), Vec::new());
    for route in routes.all() {
        if let Some(rules) = &route.settings.compaction {
            let floor = |id| shard.replicas.compaction_floor(id);
            let ratio_of = |id| Some((shard.store.compaction_due(id, rules, floor(id))?, id));
            due.extend(route.owned_by(shard.id).filter_map(ratio_of));
            runtime::yield_if_needed().await;
        }
    }
    due.sort_by(|a, b| b.0.total_cmp(&a.0));
    due.into_iter().map(|(_, id)| id).collect()
}

/// `None` if no compaction was finished.
async fn compact(shard: &Shard, id: PartitionId) -> Option<()> {
    // Retention passes over a partition that is being compacted, which it may always be.
    retain(shard, id).await;
    let rules_now = || settings_of(shard, id)?.compaction;
    let (rules, began) = (rules_now()?, Instant::now());
    let floor = shard.replicas.compaction_floor(id);
    let done = shard.store.compact(id, rules, floor, &|| rules_now() == Some(rules)).await?;
    info!(
        "compacted {}-{} (partition {id}) below offset {}: passes={} read_bytes={} \
         written_bytes={} elapsed_ms={}",
        shard.routes().by_id(id.topic.0).ok()?.topic.name,
        id.index,
        done.clean_end,
        done.passes,
        done.read_bytes,
        done.written_bytes,
        began.elapsed().as_millis(),
    );
    Some(())
}
