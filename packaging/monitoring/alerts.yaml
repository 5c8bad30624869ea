# Alerts for Prometheus, which is to scrape /metrics/node of every node, as one job for each cluster.
# The thresholds are places to start. "promtool test rules alerts_test.yaml" tests them.
groups:
  - name: cairnmq
    rules:
      - alert: CairnMQNoMajority
        expr: max by (namespace, job) (cairnmq_node_has_leader or cairnmq_shard_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.job }} has a leader, so no client is served."

      - alert: CairnMQShardDown
        expr: max by (namespace, job, shard) (cairnmq_shard_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.job }} has no leader, so its vhosts are not served."

      - alert: CairnMQUnreachable
        expr: max by (namespace, job) (up) == 0 and on (namespace, job) max_over_time(cairnmq_build_info[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.job }} can be scraped."

      - alert: CairnMQNodeDown
        expr: cairnmq_cluster_node_running == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is down, and the cluster may not outlast another loss."

      - alert: CairnMQNodeBehind
        expr: cairnmq_node_role{role=~"learner|joining"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no vote yet."

      - alert: CairnMQPublishersBlocked
        expr: rabbitmq_alarms_memory_used_watermark + rabbitmq_alarms_free_disk_space_watermark > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is short of memory or disk, and blocks publishers."

      - alert: CairnMQDiskFillsUp
        expr: predict_linear(rabbitmq_disk_space_available_bytes[30m], 4 * 3600) < rabbitmq_disk_space_available_limit_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will block publishers within four hours."

      - alert: CairnMQSocketsRunOut
        expr: cairnmq_client_sockets > 0.8 * cairnmq_client_sockets_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse clients for want of file descriptors."

      - alert: CairnMQSlowDisk
        expr: histogram_quantile(0.99, rate(cairnmq_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is slowing confirms."

      # A queue of dead letters keeps old messages on purpose.
      - alert: CairnMQMessageIsLate
        expr: cairnmq_queue_oldest_message_age_seconds > 900 unless cairnmq_queue_messages_dead_lettered > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A message has been in {{ $labels.queue }} for over 15 minutes."

      - alert: CairnMQDeadLetters
        expr: increase(cairnmq_queue_dead_letters_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has given up on messages."

      - alert: CairnMQMessagesDropped
        expr: increase(cairnmq_messages_dropped_total{cause=~"unroutable|scheduled_unroutable|dead_letter_undeliverable"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages are being dropped: {{ $labels.cause }}."

      - alert: CairnMQStrandedLetters
        expr: cairnmq_queue_messages_stranded > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The dead letters of {{ $labels.queue }} have no route."

      - alert: CairnMQSeriesPaused
        expr: cairnmq_scheduled_series_paused > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A recurring message in vhost {{ $labels.vhost }} does not run."

      - alert: CairnMQShovelFails
        expr: cairnmq_shovel_state{state="terminated"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The shovel {{ $labels.shovel }} keeps failing."
