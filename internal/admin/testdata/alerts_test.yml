rule_files: [../../../docs/alerts.yml]
tests:
  - name: a stuck queue alerts, but not one that flows, nor a dead-letter queue
    interval: 1m
    input_series:
      - {series: 'activemq_queue_queue_size{destination="stuck"}', values: 5x30}
      - {series: 'activemq_queue_dequeue_count{destination="stuck"}', values: 9x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="stuck"}', values: 0x30}
      - {series: 'activemq_queue_queue_size{destination="flowing"}', values: 5x30}
      - {series: 'activemq_queue_dequeue_count{destination="flowing"}', values: 0+1x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="flowing"}', values: 0x30}
      - {series: 'activemq_queue_queue_size{destination="ActiveMQ.DLQ"}', values: 5x30}
      - {series: 'activemq_queue_dequeue_count{destination="ActiveMQ.DLQ"}', values: 0x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="ActiveMQ.DLQ"}', values: 1x30}
    alert_rule_test:
      - {alertname: AmqdQueueStuck, eval_time: 5m}
      - alertname: AmqdQueueStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, destination: stuck}
            exp_annotations: {summary: Nothing has left stuck for 10 minutes. Run amqd explain on it.}
  - name: deferred acknowledgements do not alert, but a message beside them does
    interval: 1m
    input_series:
      - {series: 'activemq_queue_queue_size{destination="idle"}', values: 5x30}
      - {series: 'amqd_queue_deferred_acks{destination="idle"}', values: 5x30}
      - {series: 'activemq_queue_dequeue_count{destination="idle"}', values: 9x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="idle"}', values: 0x30}
      - {series: 'activemq_queue_queue_size{destination="stuck"}', values: 6x30}
      - {series: 'amqd_queue_deferred_acks{destination="stuck"}', values: 5x30}
      - {series: 'activemq_queue_dequeue_count{destination="stuck"}', values: 9x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="stuck"}', values: 0x30}
    alert_rule_test:
      - alertname: AmqdQueueStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, destination: stuck}
            exp_annotations: {summary: Nothing has left stuck for 10 minutes. Run amqd explain on it.}
  - name: a queue that falls behind alerts, but not one that catches up, a young one, nor a stuck one a second time
    interval: 1m
    input_series:
      - {series: 'amqd_queue_oldest_message_age_seconds{destination="behind"}', values: 900x30}
      - {series: 'amqd_queue_drain_seconds{destination="behind"}', values: Inf Inf Inf Inf Inf Inf Inf Inf 7200x22}
      - {series: 'activemq_queue_dequeue_count{destination="behind"}', values: 0+1x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="behind"}', values: 0x30}
      - {series: 'amqd_queue_oldest_message_age_seconds{destination="catching-up"}', values: 900x30}
      - {series: 'amqd_queue_drain_seconds{destination="catching-up"}', values: 60x30}
      - {series: 'activemq_queue_dequeue_count{destination="catching-up"}', values: 0+1x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="catching-up"}', values: 0x30}
      - {series: 'amqd_queue_oldest_message_age_seconds{destination="young"}', values: 2x30}
      - {series: 'amqd_queue_drain_seconds{destination="young"}', values: 7200x30}
      - {series: 'activemq_queue_dequeue_count{destination="young"}', values: 0+1x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="young"}', values: 0x30}
      - {series: 'amqd_queue_oldest_message_age_seconds{destination="stuck"}', values: 900x30}
      - {series: 'amqd_queue_drain_seconds{destination="stuck"}', values: 7200x30}
      - {series: 'activemq_queue_dequeue_count{destination="stuck"}', values: 9x30}
      - {series: 'amqd_queue_takes_dead_letters{destination="stuck"}', values: 0x30}
      - {series: 'amqd_subscription_oldest_message_age_seconds{client_id="app",subscription="online",destination="news"}', values: 900x30}
      - {series: 'amqd_subscription_drain_seconds{client_id="app",subscription="online",destination="news"}', values: 7200x30}
      - {series: 'amqd_subscription_active{client_id="app",subscription="online",destination="news"}', values: 1x30}
      - {series: 'amqd_subscription_pending{client_id="app",subscription="online",destination="news"}', values: 500x30}
      - {series: 'amqd_subscription_oldest_message_age_seconds{client_id="app",subscription="dups-ok",destination="news"}', values: 900x30}
      - {series: 'amqd_subscription_drain_seconds{client_id="app",subscription="dups-ok",destination="news"}', values: 7200x30}
      - {series: 'amqd_subscription_active{client_id="app",subscription="dups-ok",destination="news"}', values: 1x30}
      - {series: 'amqd_subscription_pending{client_id="app",subscription="dups-ok",destination="news"}', values: 0x30}
      - {series: 'amqd_subscription_pending{client_id="app",subscription="offline",destination="news"}', values: 500x30}
      - {series: 'amqd_subscription_oldest_message_age_seconds{client_id="app",subscription="offline",destination="news"}', values: 900x30}
      - {series: 'amqd_subscription_drain_seconds{client_id="app",subscription="offline",destination="news"}', values: 7200x30}
      - {series: 'amqd_subscription_active{client_id="app",subscription="offline",destination="news"}', values: 0x30}
    alert_rule_test:
      - alertname: AmqdQueueBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, destination: behind}
            exp_annotations: {summary: "The oldest message in behind has waited 15m 0s, and the queue is not catching up. Run amqd explain on it."}
      - alertname: AmqdSubscriptionBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, client_id: app, subscription: online, destination: news}
            exp_annotations: {summary: "online of app is 15m 0s behind on news, and is not catching up."}
  - name: a failed scrape does not make old trouble new
    interval: 1m
    input_series:
      - {series: 'amqd_destination_dead_letters_total{destination="orders",type="queue",reason="rejected"}', values: 7x29 stale 7x30}
      - {series: 'amqd_destination_full_total{destination="orders",type="queue",reason="memory"}', values: 7x29 stale 7x30}
    alert_rule_test:
      - {alertname: AmqdDestinationFull, eval_time: 35m}
      - {alertname: AmqdNewDeadLetters, eval_time: 45m}
  - name: a queue's first dead letter alerts, as do later ones, and old ones do not
    interval: 1m
    input_series:
      - {series: 'amqd_destination_dead_letters_total{destination="orders",type="queue",reason="rejected"}', values: _x19 1x30 2x30}
      - {series: 'amqd_destination_full_total{destination="orders",type="queue",reason="memory"}', values: _x19 1x60}
    alert_rule_test:
      - {alertname: AmqdNewDeadLetters, eval_time: 10m}
      - alertname: AmqdNewDeadLetters
        eval_time: 21m
        exp_alerts: &deadLetters
          - exp_labels: {severity: warning, destination: orders, type: queue}
            exp_annotations: {summary: "Messages of orders have become dead letters. The console's Advisories page names the clients."}
      - {alertname: AmqdNewDeadLetters, eval_time: 45m}
      - {alertname: AmqdNewDeadLetters, eval_time: 55m, exp_alerts: *deadLetters}
      - alertname: AmqdDestinationFull
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, destination: orders, type: queue}
            exp_annotations: {summary: "Producers have found no space in orders. The console's Advisories page names them."}
      - {alertname: AmqdDestinationFull, eval_time: 30m}
  - name: slow consumers are named with their queue, whatever that is called
    interval: 1m
    input_series:
      - {series: 'amqd_destination_slow_consumers{instance="a",type="queue",destination="a\"b}",reason="rate"}', values: 2x10 0x10}
      - {series: 'amqd_slow_client_since_timestamp_seconds{instance="a",type="queue",destination="a\"b}",reason="rate",client_id="billing-7"}', values: 1x10}
      - {series: 'amqd_slow_client_since_timestamp_seconds{instance="a",type="queue",destination="a\"b}",reason="rate",client_id="billing-2"}', values: 1x10}
      - {series: 'amqd_slow_client_since_timestamp_seconds{instance="a",type="queue",destination="other",reason="rate",client_id="shop"}', values: 1x10}
      - {series: 'amqd_destination_slow_episodes_total{type="queue",destination="killed",reason="ack"}', values: 1+1x20}
      - {series: 'amqd_destination_slow_episodes_total{type="queue",destination="once",reason="ack"}', values: 1x20}
      - {series: 'amqd_destination_slow_episodes_total{type="queue",destination="busy",reason="prefetch"}', values: 1+50x20}
    alert_rule_test:
      - {alertname: AmqdSlowConsumers, eval_time: 4m}
      - alertname: AmqdSlowConsumers
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, type: queue, destination: 'a"b}', reason: rate}
            exp_annotations: {summary: 'The queue a"b} has slow consumers, by the rule rate: billing-2 billing-7. Run: amqd consumers --slow'}
      - {alertname: AmqdSlowConsumers, eval_time: 12m}
      - alertname: AmqdSlowAgainAndAgain
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, type: queue, destination: killed}
            exp_annotations: {summary: "Consumers of killed keep becoming slow. The console's Advisories page names them."}
  - name: certificates alert two weeks ahead, and an authority that has expired does not
    interval: 1m
    input_series:
      - {series: 'amqd_certificate_expiry_timestamp_seconds{use="listener",name="ssl",store="key_store",subject="CN=soon"}', values: 86520x5}
      - {series: 'amqd_certificate_expiry_timestamp_seconds{use="listener",name="ssl",store="key_store",subject="CN=late"}', values: 8640000x5}
      - {series: 'amqd_certificate_expiry_timestamp_seconds{use="listener",name="ssl",store="key_store",subject="CN=past"}', values: 60x5}
      - {series: 'amqd_certificate_expiry_timestamp_seconds{use="listener",name="ssl",store="trust_store",subject="CN=old"}', values: 60x5}
      - {series: 'amqd_certificate_expiry_timestamp_seconds{use="listener",name="ssl",store="trust_store",subject="CN=ca"}', values: 172920x5}
    alert_rule_test:
      - alertname: AmqdCertificateExpiring
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, use: listener, name: ssl, store: key_store, subject: CN=soon}
            exp_annotations: {summary: "CN=soon, in the key_store of listener ssl, expires in 1d 0h 0m 0s."}
          - exp_labels: {severity: warning, use: listener, name: ssl, store: key_store, subject: CN=past}
            exp_annotations: {summary: "CN=past, in the key_store of listener ssl, has expired."}
          - exp_labels: {severity: warning, use: listener, name: ssl, store: trust_store, subject: CN=ca}
            exp_annotations: {summary: "CN=ca, in the trust_store of listener ssl, expires in 2d 0h 0m 0s."}
  - name: nothing alerts for a standby or a follower, nor when they take over
    interval: 1m
    input_series:
      - {series: 'up{job="amqd",instance="leader"}', values: 1x60}
      - {series: 'up{job="amqd",instance="follower"}', values: 1x60}
      - {series: 'up{job="amqd",instance="standby"}', values: 1x60}
      - {series: 'amqd_active{job="amqd",instance="leader"}', values: 1x30 0x29}
      - {series: 'amqd_active{job="amqd",instance="follower"}', values: 0x30 1x29}
      - {series: 'amqd_active{job="amqd",instance="standby"}', values: 0x60}
      - {series: 'amqd_replication_has_leader{job="amqd",instance="leader"}', values: 1x60}
      - {series: 'amqd_replication_has_leader{job="amqd",instance="follower"}', values: 1x29 0 1x29}
      - {series: 'amqd_replication_lag_entries{job="amqd",instance="follower"}', values: 40x60}
      - {series: 'amqd_dead_letters{job="amqd",instance="follower"}', values: _x30 7x29}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}
  - name: a group without a leader alerts
    interval: 1m
    input_series:
      - {series: 'amqd_active{job="amqd",instance="a"}', values: 0x5}
      - {series: 'amqd_replication_has_leader{job="amqd",instance="a"}', values: 0x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="AmqdNoActiveBroker"}', value: 1}, {labels: '{alertname="AmqdNoLeader"}', value: 1}]
