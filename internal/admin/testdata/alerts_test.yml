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
  - name: new dead letters alert, and old ones do not
    interval: 1m
    input_series:
      - {series: amqd_dead_letters, values: 3x5 4x30}
    alert_rule_test:
      - {alertname: AmqdNewDeadLetters, eval_time: 4m}
      - alertname: AmqdNewDeadLetters
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Messages have failed. Run: amqd browse ActiveMQ.DLQ"}
      - {alertname: AmqdNewDeadLetters, eval_time: 30m}
