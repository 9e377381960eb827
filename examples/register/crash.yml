# yaml-language-server: $schema=../../schemas/explore.schema.json
# A replica says that it has stored a value before the value is on disk.
nodes:
  count: 3
  start: [node, replica.js, "{id}", "{port}", "{peers}", "{dir}", crash]
protocol: jsonl
clients:
  - [node, client.js, "{ports}", 0, apple]
  - [node, client.js, "{ports}", 1, pear]
check: [node, check.js, "{ports}", "{dir}"]
scheduler: { type: random, steps: 200, iterations: 200 }
timeouts: { idle: 0 } # The replicas have no timers to wait for.
faults:
  - { for: each-node, do: [crash, restart], times: 1 }
