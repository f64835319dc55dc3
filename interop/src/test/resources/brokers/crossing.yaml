# What amqd adds to crossing.xml.
destinations:
  - queue: "ranked.watched.>"
    slow_consumer: {threshold: 1/d}
