# What amqd adds to shared.xml.
destinations:
  - queue: "rated.>"
    slow_consumer: {threshold: 2/s, check_period: 1s}
  - topic: "rated.>"
    slow_consumer: {threshold: 2/s, check_period: 1s}
  - queue: "rated.repeat.>"
    slow_consumer: {threshold: 2/s, check_period: 1s, repeat: true}
  - queue: "rated.kill.>"
    slow_consumer: {threshold: 2/s, check_period: 1s, policy: kill}
  - queue: "rated.lenient.>"
    slow_consumer: {threshold: 30/min, check_period: 4s}
  - queue: "rated.worker.>"
    slow_consumer: {threshold: 1/s, check_period: 4s}
  - queue: "rated.quiet.>"
    slow_consumer: {threshold: 1000/s, stalled_after: 5s}
  - topic: "rated.brief.>"
    slow_consumer: {threshold: 2/s, check_period: 1s, stalled_after: 5s}
  - queue: "rated.quiet.kill.>"
    slow_consumer: {threshold: 1000/s, stalled_after: 2s, policy: kill}
  - queue: "paused.>"
    paused: true
  - queue: "unflagged.>"
    flag_redelivered_after_crash: false
