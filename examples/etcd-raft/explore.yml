# yaml-language-server: $schema=../../schemas/explore.schema.json
# Three members of an unmodified etcd, with every Raft message between them under the scheduler.
nodes:
  count: 3
  start:
    - etcd
    - --name=n{id}
    - --data-dir={dir}/n{id}
    - --listen-peer-urls=http://127.0.0.1:{port}
    - --initial-advertise-peer-urls=http://{self}
    - --initial-cluster=n0=http://{peer:0},n1=http://{peer:1},n2=http://{peer:2}
    - --listen-client-urls=http://127.0.0.1:{port:client}
    - --advertise-client-urls=http://127.0.0.1:{port:client}
    - --heartbeat-interval=50
    - --election-timeout=500
peers: shared
protocol: etcd-raft
clients:
  - [node, write.js, "{ports:client}", "{dir}", apple]
  - [node, write.js, "{ports:client}", "{dir}", pear]
check: [node, check.js, "{ports:client}", "{dir}"]
scheduler: { type: random, steps: 200, iterations: 5 }
# An election starts up to a second after the last message.
timeouts: { idle: 2s, drain: 20s }
faults:
  # A new cluster's first election is for term 2. With no votes, it has no winner.
  - name: spoil the first election
    when: { type: MsgVote, field: term, equals: 2 }
    do: drop
    always: true
  - { when: { type: MsgApp }, do: drop, times: 2 }
  - { when: { type: MsgAppResp }, do: duplicate, times: 2 }
  - { for: random-minority, when: { step: { above: 60 } }, do: [crash, restart], times: 1 }
