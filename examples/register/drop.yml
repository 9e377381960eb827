# yaml-language-server: $schema=../../schemas/explore.schema.json
# A replica takes the value to store from the query before, and so relies on that query's arrival.
nodes:
  count: 3
  start: [node, replica.js, "{id}", "{port}", "{peers}", "{dir}", drop]
protocol: jsonl
clients:
  - [node, client.js, "{ports}", 0, apple]
  - [node, client.js, "{ports}", 1, pear]
check: [node, check.js, "{ports}", "{dir}"]
scheduler: { type: random, steps: 200, iterations: 200 }
timeouts: { idle: 0 } # The replicas have no timers to wait for.
faults:
  - { do: drop, times: 2 }
