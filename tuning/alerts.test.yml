# promtool test rules tuning/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: lag is summed over the partitions that a group reads, whichever nodes lead them
    interval: 1m
    input_series:
      - series: 'corelog_partition_high_watermark{job="x", instance="a", topic="t", partition="0"}'
        values: 100
      - series: 'corelog_partition_high_watermark{job="x", instance="b", topic="t", partition="1"}'
        values: 50
      # A leader that has just been replaced, a partition that nobody reads, and another cluster.
      - series: 'corelog_partition_high_watermark{job="x", instance="c", topic="t", partition="1"}'
        values: 45
      - series: 'corelog_partition_high_watermark{job="x", instance="c", topic="t", partition="2"}'
        values: 999
      - series: 'corelog_partition_high_watermark{job="y", instance="z", topic="t", partition="0"}'
        values: 999
      - series: 'corelog_group_committed_offset{job="x", instance="c", group="g", topic="t", partition="0"}'
        values: 90
      - series: 'corelog_group_committed_offset{job="x", instance="c", group="g", topic="t", partition="1"}'
        values: 47
      # Its coordinator was scraped later than the leader of partition 0.
      - series: 'corelog_group_committed_offset{job="x", instance="b", group="ahead", topic="t", partition="0"}'
        values: 105
      - series: 'corelog_group_committed_offset{job="x", instance="b", group="ahead", topic="t", partition="1"}'
        values: 49
      # Partition 3 has no leader.
      - series: 'corelog_group_committed_offset{job="x", instance="a", group="unknown", topic="t", partition="0"}'
        values: 1
      - series: 'corelog_group_committed_offset{job="x", instance="a", group="unknown", topic="t", partition="3"}'
        values: 1
    promql_expr_test:
      - expr: corelog:group_lag
        eval_time: 0m
        exp_samples:
          - {labels: 'corelog:group_lag{job="x", group="g", topic="t"}', value: 13}
          - {labels: 'corelog:group_lag{job="x", group="ahead", topic="t"}', value: 1}

  - name: nothing fires for what is brief, over, or just short of a threshold
    interval: 1m
    input_series:
      - {series: 'up{job="corelog"}', values: 1x60}
      - {series: 'corelog_lease_held', values: 1x60}
      - {series: 'corelog_shard_answering{shard="0"}', values: 1x60}
      - {series: 'corelog_cluster_offline_partitions', values: 0x60}
      - {series: 'corelog_cluster_under_min_in_sync_partitions', values: 0x60}
      - {series: 'corelog_cluster_under_replicated_partitions', values: 0x52 9x7}
      - {series: 'corelog_offline_replicas', values: 0x60}
      - {series: 'corelog_damaged_segments', values: 0x56 1x3}
      - {series: 'corelog_disk_full_refusals_total', values: 0+1x30 30x29}
      - {series: 'corelog_shard_disk_wait_seconds{shard="0"}', values: 0.01x60}
      - {series: 'corelog_unloaded_coordinators', values: 0x58 50x1}
      - {series: 'corelog_storage_faults_total', values: 3x60}
      - {series: 'corelog_disk_size_bytes', values: 1000x60}
      - {series: 'corelog_disk_reserve_bytes', values: 50x60}
      - {series: 'corelog_disk_free_bytes', values: 160x60}
      - {series: 'corelog_sync_duration_seconds_bucket{le="0.1"}', values: 0+995x60}
      - {series: 'corelog_sync_duration_seconds_bucket{le="0.25"}', values: 0+1000x60}
      - {series: 'corelog_sync_duration_seconds_bucket{le="+Inf"}', values: 0+1000x60}
      - {series: 'corelog_shard_busy_seconds_total{shard="0"}', values: 0+50x60}
      - {series: 'corelog_shard_stalled_seconds_total{shard="0"}', values: 0+1x60}
      - {series: 'corelog_shard_connections{shard="0"}', values: 44x60}
      - {series: 'corelog_shard_connections{shard="1"}', values: 44x60}
      - {series: 'corelog_max_connections', values: 100x60}
      - {series: 'corelog_failed_logins_total', values: 0+10x60}
      - {series: 'corelog_partition_last_stable_offset{topic="t", partition="0"}', values: 0+100x60}
      - {series: 'corelog_partition_high_watermark{topic="t", partition="0"}', values: 500+100x60}
      - {series: 'corelog_group_committed_offset{group="g", topic="t", partition="0"}', values: 0+100x60}
      - {series: 'corelog_group_members{group="g"}', values: 1x60}
      - {series: 'corelog_left_out_topics', values: 0x60}
      - {series: 'corelog_left_out_groups', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: []

  - name: every alert fires for its trouble
    interval: 1m
    input_series:
      - {series: 'up{job="corelog"}', values: 0x60}
      - {series: 'corelog_lease_held', values: 0x60}
      - {series: 'corelog_shard_answering{shard="0"}', values: 0x60}
      - {series: 'corelog_cluster_offline_partitions', values: 1x60}
      - {series: 'corelog_cluster_under_min_in_sync_partitions', values: 1x60}
      - {series: 'corelog_cluster_under_replicated_partitions', values: 1x60}
      - {series: 'corelog_offline_replicas', values: 1x60}
      - {series: 'corelog_damaged_segments', values: 1x60}
      - {series: 'corelog_disk_full_refusals_total', values: 0+1x60}
      - {series: 'corelog_shard_disk_wait_seconds{shard="0"}', values: 0+60x60}
      - {series: 'corelog_unloaded_coordinators', values: 1x60}
      - {series: 'corelog_storage_faults_total', values: 0x30 1x29}
      - {series: 'corelog_disk_size_bytes', values: 1000x60}
      - {series: 'corelog_disk_reserve_bytes', values: 50x60}
      - {series: 'corelog_disk_free_bytes', values: 140x60}
      - {series: 'corelog_sync_duration_seconds_bucket{le="0.1"}', values: 0+980x60}
      - {series: 'corelog_sync_duration_seconds_bucket{le="0.25"}', values: 0+1000x60}
      - {series: 'corelog_sync_duration_seconds_bucket{le="+Inf"}', values: 0+1000x60}
      - {series: 'corelog_shard_busy_seconds_total{shard="0"}', values: 0+58x60}
      - {series: 'corelog_shard_stalled_seconds_total{shard="0"}', values: 0+6x60}
      - {series: 'corelog_shard_connections{shard="0"}', values: 46x60}
      - {series: 'corelog_shard_connections{shard="1"}', values: 46x60}
      - {series: 'corelog_max_connections', values: 100x60}
      - {series: 'corelog_failed_logins_total', values: 0+100x60}
      - {series: 'corelog_partition_last_stable_offset{topic="t", partition="0"}', values: 7x60}
      - {series: 'corelog_partition_high_watermark{topic="t", partition="0"}', values: 500+100x60}
      - {series: 'corelog_group_committed_offset{group="g", topic="t", partition="0"}', values: 0+90x60}
      - {series: 'corelog_group_members{group="g"}', values: 1x60}
      - {series: 'corelog_left_out_topics', values: 0x60}
      - {series: 'corelog_left_out_groups', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="CorelogNodeDown"}', value: 1}
          - {labels: '{alertname="CorelogNoLease"}', value: 1}
          - {labels: '{alertname="CorelogShardSilent"}', value: 1}
          - {labels: '{alertname="CorelogOfflinePartitions"}', value: 1}
          - {labels: '{alertname="CorelogTooFewInSync"}', value: 1}
          - {labels: '{alertname="CorelogOfflineReplicas"}', value: 1}
          - {labels: '{alertname="CorelogDamagedSegments"}', value: 1}
          - {labels: '{alertname="CorelogDiskFull"}', value: 1}
          - {labels: '{alertname="CorelogDiskStuck"}', value: 1}
          - {labels: '{alertname="CorelogCoordinatorsUnloaded"}', value: 1}
          - {labels: '{alertname="CorelogUnderReplicated"}', value: 1}
          - {labels: '{alertname="CorelogStorageFaults"}', value: 1}
          - {labels: '{alertname="CorelogDiskNearlyFull"}', value: 1}
          - {labels: '{alertname="CorelogSlowSyncs"}', value: 1}
          - {labels: '{alertname="CorelogShardBusy"}', value: 1}
          - {labels: '{alertname="CorelogShardStalls"}', value: 1}
          - {labels: '{alertname="CorelogConnectionsNearLimit"}', value: 1}
          - {labels: '{alertname="CorelogFailedLogins"}', value: 1}
          - {labels: '{alertname="CorelogTransactionHanging"}', value: 1}
          - {labels: '{alertname="CorelogGroupFallingBehind"}', value: 1}
          - {labels: '{alertname="CorelogSeriesLeftOut"}', value: 1}
