# Sample Prometheus rules for amqd. Adjust the job's name and the thresholds.
# Scrape every node. A standby or a follower has no series about destinations, so only the active broker alerts on them.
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
      # A healthy consumer with optimizeAcknowledge keeps its last acknowledgements until another message comes.
      - alert: AmqdQueueStuck
        expr: >
          min_over_time(activemq_queue_queue_size{destination!="amqd.migration"}[10m]) > 0
          and changes(activemq_queue_dequeue_count[10m]) == 0
          and amqd_queue_takes_dead_letters == 0
          unless activemq_queue_queue_size <= amqd_queue_deferred_acks
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Nothing has left {{ $labels.destination }} for 10 minutes. Run amqd explain on it."}
      - alert: AmqdQueueBehind
        expr: >
          amqd_queue_oldest_message_age_seconds > 600
          and amqd_queue_drain_seconds > 1800
          and changes(activemq_queue_dequeue_count[10m]) > 0
          and amqd_queue_takes_dead_letters == 0
          unless activemq_queue_queue_size <= amqd_queue_deferred_acks
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The oldest message in {{ $labels.destination }} has waited {{ humanizeDuration $value }}, and the queue is not catching up. Run amqd explain on it."
      # A healthy DUPS_OK_ACKNOWLEDGE subscriber may hold old messages, but leaves none pending.
      - alert: AmqdSubscriptionBehind
        expr: >
          amqd_subscription_oldest_message_age_seconds > 600
          and amqd_subscription_drain_seconds > 1800
          and amqd_subscription_active == 1
          and amqd_subscription_pending > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscription }} of {{ $labels.client_id }} is {{ humanizeDuration $value }} behind on {{ $labels.destination }}, and is not catching up."
      # An amqd_destination_ counter begins with its first event, which increase() alone would miss.
      # last_over_time() keeps a failed scrape from looking like such a beginning.
      - alert: AmqdNewDeadLetters
        expr: >
          sum without (reason) (
            increase(amqd_destination_dead_letters_total[15m]) > 0
            or amqd_destination_dead_letters_total unless last_over_time(amqd_destination_dead_letters_total[5m] offset 15m)
          )
        labels: {severity: warning}
        annotations: {summary: "Messages of {{ $labels.destination }} have become dead letters. The console's Advisories page names the clients."}
      - alert: AmqdDestinationFull
        expr: >
          sum without (reason) (
            increase(amqd_destination_full_total[5m]) > 0
            or amqd_destination_full_total unless last_over_time(amqd_destination_full_total[5m] offset 5m)
          )
        labels: {severity: warning}
        annotations: {summary: "Producers have found no space in {{ $labels.destination }}. The console's Advisories page names them."}
      - alert: AmqdSlowConsumers
        expr: amqd_destination_slow_consumers > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.type }} {{ $labels.destination }} has slow consumers, by the rule {{ $labels.reason }}:
            {{- range printf "amqd_slow_client_since_timestamp_seconds{instance=%q,type=%q,destination=%q,reason=%q}"
            $labels.instance $labels.type $labels.destination $labels.reason | query | sortByLabel "client_id" }} {{ .Labels.client_id }}{{ end }}.
            Run: amqd consumers --slow
      # A consumer that is closed for being slow is never slow for long.
      - alert: AmqdSlowAgainAndAgain
        expr: sum without (reason) (increase(amqd_destination_slow_episodes_total{reason!="prefetch"}[1h])) >= 3
        labels: {severity: warning}
        annotations: {summary: "Consumers of {{ $labels.destination }} keep becoming slow. The console's Advisories page names them."}
      - alert: AmqdSubscriptionAbandoned
        expr: amqd_subscription_pending > 10000 and amqd_subscription_active == 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subscription }} of {{ $labels.client_id }} is offline and collecting messages of {{ $labels.destination }}."}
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
      - alert: AmqdNoLeader
        expr: amqd_replication_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} knows of no leader. Run: amqd cluster status"}
      # A trust store may hold authorities that expired long ago, and that nobody uses.
      - alert: AmqdCertificateExpiring
        expr: >
          amqd_certificate_expiry_timestamp_seconds{store="key_store"} - time() < 14 * 86400
          or 0 < amqd_certificate_expiry_timestamp_seconds{store="trust_store"} - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.subject }}, in the {{ $labels.store }} of {{ $labels.use }} {{ $labels.name }},
            {{ if gt $value 0.0 }}expires in {{ humanizeDuration $value }}{{ else }}has expired{{ end }}.
