# shellcheck shell=bash disable=SC2016,SC2119 # jq's variables; optional arguments
# A service in a container is found and recorded from the host, and from a second container that has
# only the DaemonSet's capabilities.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/watch.sh
source "$TESTS/lib/watch.sh"
# shellcheck source=../../lib/containers.sh
source "$TESTS/lib/containers.sh"
need_privilege
unshare --mount --pid --fork true || skip 'starting a container takes CAP_SYS_ADMIN'

# The program is only in the container's own root, and runs as another user.
build_service old
make_bundle target '.process += {user: {uid: 65534, gid: 65534}, cwd: "/"}' "/$service_name"
mv "old/$service_name" target/rootfs
target_id=$container
start_container target >service.out
wait_for_text $! service.out ready

check_folder() {
  microflow report -i folder --by container --json >report.json
  check report.json '.functions[0] | .completed > 0 and .builds == [$build]
    and .groups[0].value == $id[:12]' \
    --arg build "$(build_id_of "target/rootfs/$service_name")" --arg id "$target_id"
}

echo 'from the host'
start_watch --container "containerd://$target_id" -e handle
await_more_calls
stop_watch
check_folder
rm -r folder watch.prom

echo 'from a second container'
if [[ $(</proc/sys/kernel/perf_event_paranoid) -gt 2 ]] ||
  ! printf '6.10\n%s\n' "$(uname -r)" | sort --check=quiet --version-sort; then
  skip 'this kernel wants CAP_SYS_ADMIN too'
fi
cp "$BUILD/bin/perf-microflow" .
make_bundle watcher "$(like_manifest watch.yaml)" /work/perf-microflow watch \
  --container "${target_id:0:12}" -e handle --tail 100ms --dir folder --textfile watch.prom
start_container watcher 2>watch.err
watch=$!
plant_spike() {
  await_more_calls
  runc_here kill "$target_id" USR1
  await_more_calls
  await_more_calls
}
repeat_until plant_spike metric_is 'x > 0' stalls_total blocked
runc_here kill "$container" TERM
wait "$watch"
check_folder
microflow report -i folder --tails --json >tails.json
check tails.json 'any(.tails[]; .stack == ["reload", "handle"])'
