# shellcheck shell=bash disable=SC2016 # jq's variables
# Runs containers with runc. Their files are the host's /usr, unless the bundle has a root already.

containers=()
runc_here() { runc --root "$PWD/runc" "$@"; }
remove_containers() {
  local id
  kill_own_jobs
  for id in "${containers[@]}"; do runc_here delete --force "$id" 2>/dev/null || true; done
}
trap remove_containers EXIT

# The capabilities that a manifest in deploy/kubernetes adds, as a JSON list.
capabilities_in() {
  sed -n 's/^ *add: \[\(.*\)\]$/\1/p' "$TESTS/../deploy/kubernetes/$1" |
    jq -cR 'split(", ") | map("CAP_" + .)'
}

# make_bundle BUNDLE FILTER COMMAND...: the container sees the current directory as /work. The jq
# filter changes runc's default configuration. Sets $container to its ID.
make_bundle() {
  local bundle=$1 filter=$2 name from_host='[]'
  shift 2
  container=$(head -c 32 /dev/urandom | od -An -tx1 | tr -d ' \n')
  containers+=("$container")
  if [[ ! -d $bundle/rootfs ]]; then
    mkdir -p "$bundle/rootfs"
    for name in bin lib lib64; do ln -s "usr/$name" "$bundle/rootfs/$name"; done
    from_host='[{destination: "/usr", source: "/usr", options: ["rbind", "ro"]}]'
  fi
  rm -f "$bundle/config.json"
  runc spec --bundle "$bundle"
  jq --arg work "$PWD" --arg id "$container" "
    .process += {terminal: false, cwd: \"/work\", args: \$ARGS.positional}
    | del(.process.rlimits)
    | .linux.cgroupsPath = \"microflow-test-\(\$id).scope\"
    | .mounts += $from_host + [{destination: \"/work\", source: \$work, options: [\"rbind\"]}]
    | $filter" "$bundle/config.json" --args -- "$@" >config.json
  mv config.json "$bundle"
}

# start_container BUNDLE: runs $container in the background, as a job.
start_container() { runc --root "$PWD/runc" run --bundle "$1" "$container" </dev/null & }

# like_manifest NAME: the filter that gives a container what that manifest gives its pod.
like_manifest() {
  echo "del(.linux.namespaces[] | select(.type == \"pid\"))
    | .linux.namespaces += [{type: \"cgroup\"}]
    | .linux.resources.memory.limit = 268435456
    | .process.capabilities = ($(capabilities_in "$1") | {bounding: ., effective: ., permitted: .})"
}
