# yaml-language-server: $schema=../../schemas/explore.schema.json
# The protocol without its bugs, under all the faults that find them.
nodes:
  count: 3
  start: [node, replica.js, "{id}", "{port}", "{peers}", "{dir}"]
protocol: jsonl
clients:
  - [node, client.js, "{ports}", 0, apple]
  - [node, client.js, "{ports}", 1, pear]
check: [node, check.js, "{ports}", "{dir}"]
scheduler: { type: random, steps: 200, iterations: 200 }
timeouts: { idle: 0 } # The replicas have no timers to wait for.
faults:
  - { for: each-node, do: [crash, restart], times: 1 }
  - { do: drop, times: 2 }
