destinations:
  - queue: "delayed.>"
    redistribution_delay: 1h
