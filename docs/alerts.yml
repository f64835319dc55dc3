# Sample Prometheus rules for amqd. Adjust the job's name and the thresholds.
groups:
  - name: amqd
    rules:
      - alert: AmqdDown
        expr: up{job="amqd"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: AmqdNoActiveBroker
        expr: max by (job) (amqd_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No node serves clients.}
      - alert: AmqdRefusingMessages
        expr: amqd_problems > 0 or amqd_held_sends > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Producers are blocked or refused, or a file is damaged. See the console, or run: amqd space"}
      - alert: AmqdDamagedMessages
        expr: amqd_damaged_messages > 0
        labels: {severity: critical}
        annotations: {summary: "Messages cannot be read from disk. The console names the queues and files."}
      - alert: AmqdStoreFilling
        expr: activemq_store_usage_ratio > 0.8 or amqd_disk_free_bytes < 2 * 1024 ^ 3
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The store is nearly full. Run: amqd space"}
      - alert: AmqdQueueStuck
        expr: >
          min_over_time(activemq_queue_queue_size[10m]) > 0
          and changes(activemq_queue_dequeue_count[10m]) == 0
          and amqd_queue_takes_dead_letters == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Nothing has left {{ $labels.destination }} for 10 minutes. Run amqd explain on it."}
      - alert: AmqdNewDeadLetters
        expr: amqd_dead_letters > min_over_time(amqd_dead_letters[15m])
        labels: {severity: warning}
        annotations: {summary: "Messages have failed. Run: amqd browse ActiveMQ.DLQ"}
      - alert: AmqdSlowConsumers
        expr: amqd_slow_consumers > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Consumers are slow. Run: amqd consumers --slow"}
      - alert: AmqdSubscriptionAbandoned
        expr: amqd_subscription_pending > 10000 and amqd_subscription_active == 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subscription }} of {{ $labels.client_id }} is offline and collecting messages."}
      - alert: AmqdBranchInDoubt
        expr: amqd_prepared_branches > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "An XA branch may have been abandoned. Run: amqd xa"}
      - alert: AmqdBridgeDown
        expr: amqd_bridge_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The bridge to {{ or $labels.url $labels.peer }} is down. Run: amqd bridges"}
      - alert: AmqdReplicaBehind
        expr: amqd_replication_lag_entries > 10000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is behind its leader."}
