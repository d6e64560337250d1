# Prometheus rules for corelog: docs/monitoring.md explains them, and alerts.test.yml tests them.
# Each cluster must be one job, whose name begins with "corelog".
groups:
  - name: corelog
    rules:
      # A group's offsets come from its coordinator, and each partition's end from its leader. Two
      # nodes may report the same while it moves. A topic of which an end is missing gets no figure,
      # since that would be too low.
      - record: corelog:group_lag
        expr: |
          sum by (job, group, topic) (
            clamp_min(
              max by (job, topic, partition) (corelog_partition_high_watermark)
                - on (job, topic, partition) group_right ()
              max by (job, group, topic, partition) (corelog_group_committed_offset),
              0
            )
          )
          unless on (job, group, topic) (
            corelog_group_committed_offset
              unless on (job, topic, partition) corelog_partition_high_watermark
          )

      - alert: CorelogNodeDown
        expr: up{job=~"corelog.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: CorelogNoLease
        expr: corelog_lease_held == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} serves no clients. It is cut off, or the quorum is lost."

      - alert: CorelogShardSilent
        expr: corelog_shard_answering == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} is stuck or gets no CPU."

      - alert: CorelogOfflinePartitions
        expr: max by (job) (corelog_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader. `corelog cluster status` lists them."

      - alert: CorelogTooFewInSync
        expr: max by (job) (corelog_cluster_under_min_in_sync_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions are below min.insync.replicas, and refuse acks=all."

      - alert: CorelogOfflineReplicas
        expr: corelog_offline_replicas > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} replicas offline. Its log says why."

      - alert: CorelogDamagedSegments
        expr: corelog_damaged_segments > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damage that is not mended. Its log names the files."

      - alert: CorelogDiskFull
        expr: increase(corelog_disk_full_refusals_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses produces. Delete topics or free space."

      - alert: CorelogDiskStuck
        expr: corelog_shard_disk_wait_seconds > 10
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} is waiting for its disk."

      - alert: CorelogCoordinatorsUnloaded
        expr: corelog_unloaded_coordinators > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Some groups or transactions of {{ $labels.instance }} are not served. See its log."

      - alert: CorelogUnderReplicated
        expr: max by (job) (corelog_cluster_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync."

      - alert: CorelogStorageFaults
        expr: increase(corelog_storage_faults_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} met damage or an I/O error. Check its disk."

      - alert: CorelogDiskNearlyFull
        expr: (corelog_disk_free_bytes - corelog_disk_reserve_bytes) / corelog_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Less than a tenth of the disk of {{ $labels.instance }} is left for produces."

      - alert: CorelogSlowSyncs
        expr: histogram_quantile(0.99, rate(corelog_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the syncs of {{ $labels.instance }} take more than 100 ms."

      - alert: CorelogShardBusy
        expr: rate(corelog_shard_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} uses over 90% of its core."

      - alert: CorelogShardStalls
        expr: rate(corelog_shard_stalled_seconds_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} stalls. Does it share its core?"

      - alert: CorelogConnectionsNearLimit
        expr: |
          sum by (job, instance) (corelog_shard_connections)
            / on (job, instance) corelog_max_connections > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near max.connections or its limit on open files."

      - alert: CorelogFailedLogins
        expr: rate(corelog_failed_logins_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Logins keep failing at {{ $labels.instance }}. Its audit log says whose."

      # By default no transaction may last longer than 15 minutes.
      - alert: CorelogTransactionHanging
        expr: |
          max by (job, topic, partition) (corelog_partition_last_stable_offset)
            == max by (job, topic, partition) (corelog_partition_last_stable_offset offset 20m)
        labels: {severity: warning}
        annotations:
          summary: "A transaction holds back readers of {{ $labels.topic }}-{{ $labels.partition }}."

      # The least lag of late is compared with the most before, so that noise does not count.
      - alert: CorelogGroupFallingBehind
        expr: |
          min_over_time(corelog:group_lag[15m]) > max_over_time(corelog:group_lag[15m] offset 30m)
            and on (job, group) corelog_group_members > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} falls ever further behind in {{ $labels.topic }}."

      - alert: CorelogSeriesLeftOut
        expr: corelog_left_out_topics + corelog_left_out_groups > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} leaves topics or groups out, so some lag is not watched."
