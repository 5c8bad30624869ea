# Each case has a time at which its alert is quiet, and one at which it fires. A value stands for a minute.
rule_files: [alerts.yaml]

tests:
  - name: one node that is cut off is no lost majority
    interval: 1m
    input_series:
      - {series: 'cairnmq_node_has_leader{job="mq", instance="a"}', values: 1x2 0x20}
      - {series: 'cairnmq_node_has_leader{job="mq", instance="b"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: CairnMQNoMajority, eval_time: 8m}
      - alertname: CairnMQNoMajority
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: mq}
            exp_annotations: {summary: "No node of mq has a leader, so no client is served."}

  - name: one shard that is down is named, and is not the whole cluster
    interval: 1m
    input_series:
      - {series: 'cairnmq_node_has_leader{job="mq", instance="a"}', values: 1x9 0x10}
      - {series: 'cairnmq_shard_has_leader{job="mq", instance="a", shard="0"}', values: 1x20}
      - {series: 'cairnmq_shard_has_leader{job="mq", instance="a", shard="1"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: CairnMQShardDown, eval_time: 8m}
      - {alertname: CairnMQNoMajority, eval_time: 12m}
      - alertname: CairnMQShardDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: mq, shard: "1"}
            exp_annotations: {summary: "Shard 1 of mq has no leader, so its vhosts are not served."}

  - name: another program that is down does not count
    interval: 1m
    input_series:
      - {series: 'up{job="mq", instance="a"}', values: 1x2 0x20}
      - {series: 'up{job="mq", instance="b"}', values: 1x9 0x10}
      - {series: 'up{job="other"}', values: 0x20}
      - {series: 'cairnmq_build_info{job="mq", instance="a"}', values: 1x2 stale}
    alert_rule_test:
      - {alertname: CairnMQUnreachable, eval_time: 8m}
      - alertname: CairnMQUnreachable
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: mq}
            exp_annotations: {summary: "No node of mq can be scraped."}

  - name: a restart is no loss of a node
    interval: 1m
    input_series:
      - {series: 'cairnmq_cluster_node_running{node="b"}', values: 1 0 0 1 1 0x10}
    alert_rule_test:
      - {alertname: CairnMQNodeDown, eval_time: 4m}
      - alertname: CairnMQNodeDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, node: b}
            exp_annotations: {summary: "Node b is down, and the cluster may not outlast another loss."}

  - name: a learner that never votes
    interval: 1m
    input_series:
      - {series: 'cairnmq_node_role{instance="a", role="learner"}', values: 1x40}
      - {series: 'cairnmq_node_role{instance="b", role="voter"}', values: 1x40}
    alert_rule_test:
      - {alertname: CairnMQNodeBehind, eval_time: 20m}
      - alertname: CairnMQNodeBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, role: learner}
            exp_annotations: {summary: "a has no vote yet."}

  - name: an alarm
    interval: 1m
    input_series:
      - {series: 'rabbitmq_alarms_memory_used_watermark{instance="a"}', values: 0x10}
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{instance="a"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: CairnMQPublishersBlocked, eval_time: 4m}
      - alertname: CairnMQPublishersBlocked
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is short of memory or disk, and blocks publishers."}

  - name: a disk that begins to fill
    interval: 1m
    input_series:
      - {series: 'rabbitmq_disk_space_available_bytes{instance="a"}', values: 1000x40 1000-10x60}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{instance="a"}', values: 100x101}
    alert_rule_test:
      - {alertname: CairnMQDiskFillsUp, eval_time: 40m}
      - alertname: CairnMQDiskFillsUp
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The disk of a will block publishers within four hours."}

  - name: many clients
    interval: 1m
    input_series:
      - {series: 'cairnmq_client_sockets{instance="a"}', values: 70x9 90x10}
      - {series: 'cairnmq_client_sockets_limit{instance="a"}', values: 100x20}
    alert_rule_test:
      - {alertname: CairnMQSocketsRunOut, eval_time: 9m}
      - alertname: CairnMQSocketsRunOut
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a will soon refuse clients for want of file descriptors."}

  - name: syncs that become slow
    interval: 1m
    input_series:
      - {series: 'cairnmq_sync_duration_seconds_bucket{instance="a", le="0.1"}', values: 0+100x15 1500x20}
      - {series: 'cairnmq_sync_duration_seconds_bucket{instance="a", le="1"}', values: 0+100x36}
      - {series: 'cairnmq_sync_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x36}
    alert_rule_test:
      - {alertname: CairnMQSlowDisk, eval_time: 15m}
      - alertname: CairnMQSlowDisk
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The disk of a is slowing confirms."}

  - name: a message grows old, beside a dead letter
    interval: 1m
    input_series:
      - {series: 'cairnmq_queue_oldest_message_age_seconds{queue="orders"}', values: 0+60x20}
      - {series: 'cairnmq_queue_messages_dead_lettered{queue="orders"}', values: 0x20}
      - {series: 'cairnmq_queue_oldest_message_age_seconds{queue="dead"}', values: 5000+60x20}
      - {series: 'cairnmq_queue_messages_dead_lettered{queue="dead"}', values: 1x20}
    alert_rule_test:
      - {alertname: CairnMQMessageIsLate, eval_time: 14m}
      - alertname: CairnMQMessageIsLate
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, queue: orders}
            exp_annotations: {summary: "A message has been in orders for over 15 minutes."}

  - name: only new deaths count
    interval: 1m
    input_series:
      - {series: 'cairnmq_queue_dead_letters_total{queue="orders"}', values: 7x12 8x5}
    alert_rule_test:
      - {alertname: CairnMQDeadLetters, eval_time: 11m}
      - alertname: CairnMQDeadLetters
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, queue: orders}
            exp_annotations: {summary: "orders has given up on messages."}

  - name: a slow subscriber is no fault of the broker
    interval: 1m
    input_series:
      - {series: 'cairnmq_messages_dropped_total{cause="unroutable"}', values: 0x12 3x5}
      - {series: 'cairnmq_messages_dropped_total{cause="slow_subscriber"}', values: 0+5x18}
    alert_rule_test:
      - {alertname: CairnMQMessagesDropped, eval_time: 11m}
      - alertname: CairnMQMessagesDropped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, cause: unroutable}
            exp_annotations: {summary: "Messages are being dropped: unroutable."}

  - name: a missing binding
    interval: 1m
    input_series:
      - {series: 'cairnmq_queue_messages_stranded{queue="orders"}', values: 0 2x10}
    alert_rule_test:
      - {alertname: CairnMQStrandedLetters, eval_time: 3m}
      - alertname: CairnMQStrandedLetters
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, queue: orders}
            exp_annotations: {summary: "The dead letters of orders have no route."}

  - name: a pause that is forgotten
    interval: 1m
    input_series:
      - {series: 'cairnmq_scheduled_series_paused{vhost="shop"}', values: 1x70}
    alert_rule_test:
      - {alertname: CairnMQSeriesPaused, eval_time: 30m}
      - alertname: CairnMQSeriesPaused
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, vhost: shop}
            exp_annotations: {summary: "A recurring message in vhost shop does not run."}

  - name: a shovel that is stopped has not failed
    interval: 1m
    input_series:
      - {series: 'cairnmq_shovel_state{shovel="up", state="terminated"}', values: 0x4 1x10}
      - {series: 'cairnmq_shovel_state{shovel="old", state="stopped"}', values: 1x15}
    alert_rule_test:
      - {alertname: CairnMQShovelFails, eval_time: 6m}
      - alertname: CairnMQShovelFails
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, shovel: up, state: terminated}
            exp_annotations: {summary: "The shovel up keeps failing."}
