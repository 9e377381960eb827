# What the Redis and etcd examples share. Host N of the lab is 10.77.0.N, and keeps its files in $data/nN.
set -euo pipefail
export LC_ALL=C
example=$(realpath "$(dirname "$0")")
checkout=$(realpath "$example/../..")
data=/run/example

gremlins() { node "$checkout/bin/gremlins.js" "$@"; }

# Usage: enter_lab HOSTS "PACKAGES" "$@". Runs the calling script again in private namespaces.
enter_lab() {
  [[ -e /run/gremlins-lab ]] && return
  # shellcheck disable=SC2086
  "$checkout/scripts/install-packages" iproute2 iptables $2
  [[ -d $checkout/dist ]] || "$checkout/scripts/set-up"
  exec "$checkout/scripts/lab" "$1" "$0" "${@:3}"
}

require_lab() {
  [[ -e /run/gremlins-lab ]] || { echo "$0 is for the lab that $example/run makes" >&2 && exit 2; }
}

# Usage: start_on HOST NAME COMMAND... Starts a daemon in the host's folder, with its output in NAME.log.
start_on() {
  (cd "$data/n$1" && setsid --fork nsenter "--net=/run/netns/h$1" "${@:3}" >>"$2.log" 2>&1 </dev/null)
}

# Usage: wait_for WHAT COMMAND... Gives up as inconclusive, which is what 125 means to a check.
wait_for() {
  local end=$((SECONDS + 60))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < end)) || { echo "gave up waiting for $1" >&2 && exit 125; }
    sleep 0.1
  done
}

# Usage: start_agents HOST... One gremlins on each host, for the conductor to drive.
start_agents() {
  GREMLINS_TOKEN=$(od -An -tx1 -N24 /dev/urandom | tr -d ' \n')
  export GREMLINS_TOKEN
  for host; do
    mkdir -p "$data/n$host"
    GREMLINS_STATE_DIR=/run/agent$host HOST_FOLDER=$data/n$host \
      start_on "$host" /run/agent$host node "$checkout/bin/gremlins.js" -p "$example/agent.js"
  done
  for host; do wait_for "the agent of n$host" grep 'listening on' "/run/agent$host.log"; done
}

# Usage: stop PID_FILE...
stop() {
  local file pid pids=()
  for file; do
    [[ -s $file ]] || continue
    pid=$(<"$file")
    kill -KILL "$pid" 2>/dev/null && pids+=("$pid")
    rm "$file"
  done
  for pid in "${pids[@]}"; do wait_for "pid $pid to end" test ! -e "/proc/$pid"; done
}

# Usage: start_writers HOST... Returns once each has had a write acknowledged.
start_writers() {
  for host; do start_on "$host" writer node "$example/writer.js" "$host"; done
  for host; do wait_for "the first write on n$host" test -s "$data/n$host/acknowledged"; done
}

# Usage: compare WHERE <STORED. The checker of both examples: every acknowledged write must be stored.
compare() {
  local lost
  lost=$(sort -u | comm -13 - <(sort "$data"/n*/acknowledged) | wc -l)
  echo "$1: $(cat "$data"/n*/acknowledged | wc -l) writes acknowledged, $lost lost"
  ((lost == 0))
}
