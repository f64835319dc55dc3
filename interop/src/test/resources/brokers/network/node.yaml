destinations:
  - queue: "delayed.>"
    redistribution_delay: 1h
security:
  trusted_bridges: [{{trusted}}]
