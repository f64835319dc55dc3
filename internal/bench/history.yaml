# What make bench-history lays over the settings of the measured broker. The time is so short that trimming is measured too.
destinations:
  - {queue: ">", history: {keep: 2s}}
