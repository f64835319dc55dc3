# One node of a group. Its peers may reach it through a relay.
name: {{name}}
listen:
  openwire: 127.0.0.1:{{port.openwire}}
  http: 127.0.0.1:{{port.http}}
replication:
  id: {{id}}
  peers: {{peers}}
  listen: 127.0.0.1:{{port.peer}}
  election_timeout: {{timeout}}
network: {{network}}
destinations: [{queue: kept, history: {keep: 1h}}]
