# shellcheck shell=bash disable=SC2154 # common.sh sets target
# For tests and benchmarks that hold calls of server.c.

# start_server FUNCTION
start_server() {
  start_target ./server "$1"
  begin_work
}

# The server and its peer must have seen no failed or short system call, no lost signal and no
# wrong byte.
stop_server() {
  begin_work
  await_work
  has_text target.out 'faults 0, lost signals 0, wrong replies 0 '
  stop_target
}

server_is_traced() { ! grep -q '^TracerPid:.0$' "/proc/$target/status"; }
server_is_free() { ! server_is_traced; }

# disturb_holds COUNT: that many times, waits for a hold of handle(), and then kills or stops the
# recorder or the helper that traces the server. The server must be released every time.
disturb_holds() {
  local round helper
  recorder=
  for ((round = 0; round < $1; ++round)); do
    [[ -n $recorder ]] ||
      start_recorder -p "$target" -e handle --capture hold --budget off --max-pause 20ms
    helper=$(pgrep --parent "$recorder" microflow-hold)
    until server_is_traced; do kill -0 "$recorder"; done
    case $((round % 5)) in
      0) kill -STOP "$recorder" ;;
      1) kill -STOP -- "-$helper" ;;
      2) kill -STOP -- "-$helper" "$recorder" ;;
      3) pkill -KILL --parent "$helper" || true ;;
      4)
        kill -KILL "$recorder"
        ((round % 2)) || kill -KILL -- "-$helper" || true
        ;;
    esac
    PATIENCE=10 wait_until server_is_free
    if ((round % 5 < 4)); then
      kill -CONT -- "-$helper" "$recorder"
    else
      wait "$recorder" 2>/dev/null || true
      recorder=
    fi
  done
}
