# shellcheck shell=bash disable=SC2016 # jq's variables
# A real kube-apiserver accepts the manifests, and the pods that they would make. The image is built
# with no base, and runs the Job for `why` under runc. KUBE_BIN is a folder with kube-apiserver,
# kubectl and etcd, such as that of conda-forge's kubernetes-server, kubernetes-client and etcd.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../../lib/containers.sh
source "$TESTS/lib/containers.sh"
# shellcheck source=../../lib/watch.sh
source "$TESTS/lib/watch.sh"
need_privilege
PATH=${KUBE_BIN:-/nonexistent}:$PATH
command -v kube-apiserver >/dev/null || skip 'set KUBE_BIN to a folder with kube-apiserver'
manifests=$TESTS/../deploy/kubernetes

port=$((20000 + RANDOM % 10000))
etcd --data-dir etcd --listen-peer-urls "http://127.0.0.1:$((port + 2))" \
  --{listen,advertise}-client-urls="http://127.0.0.1:$((port + 1))" &>etcd.log &
openssl genrsa -out key.pem 2048 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,1,system:masters" >tokens.csv
kube-apiserver --etcd-servers "http://127.0.0.1:$((port + 1))" --cert-dir certificates \
  --{bind,advertise}-address=127.0.0.1 --secure-port $port --endpoint-reconciler-type none \
  --service-account-{,signing-}key-file=key.pem --service-account-issuer test \
  --token-auth-file tokens.csv --authorization-mode RBAC &>apiserver.log &
kube() {
  kubectl --kubeconfig /dev/null --cache-dir cache --server "https://127.0.0.1:$port" \
    --certificate-authority certificates/apiserver.crt --token "$token" --warnings-as-errors "$@"
}
is_ready() { kube get --raw /readyz &>/dev/null; }
wait_until is_ready
show 'kube-apiserver' "$(kube version -o json | jq -r .serverVersion.gitVersion)"
kube apply -f "$manifests/namespace.yaml" >/dev/null
kube -n perf-microflow create serviceaccount default >/dev/null
accepted=0
for name in watch why gate; do
  kube create --validate=strict -f "$manifests/$name.yaml" -o json >$name.json
  jq '{apiVersion: "v1", kind: "Pod", metadata: {generateName: "pod-", namespace: "perf-microflow"},
    spec: .spec.template.spec}' $name.json | kube create -f - >/dev/null
  accepted=$((accepted + 1))
done
target 'manifests that were accepted, with their pods' $accepted 'x == 3'

env -u MAKEFLAGS make --silent -C "$TESTS/.." dist \
  BUILD="$(realpath --relative-to="$TESTS/.." "$BUILD")"
build() { buildah --root "$PWD/images" --runroot "$PWD/run" --storage-driver vfs "$@"; }
build bud --quiet --pull-never --isolation chroot --build-arg BASE=scratch -t perf-microflow \
  -f deploy/Containerfile --ignorefile "$TESTS/../deploy/containerignore" "$TESTS/.." >/dev/null
mkdir -p image/rootfs recordings
cp -a "$(build mount "$(build from --pull-never perf-microflow)")/." image/rootfs
show 'the image without a base, MB' "$(du --summarize --block-size=MB image/rootfs | tr -dc 0-9)"

build_service old
make_bundle target . "/work/old/$service_name"
start_container target >service.out
wait_for_text $! service.out ready
service_id=$container
mapfile -t arguments < <(jq -r '.spec.template.spec.containers[0].args[]' why.json |
  sed "s|the-container|containerd://$service_id|; s|\$(POD_NAME)|pod|; s|=/rec|=/work/rec|")
make_bundle image "$(like_manifest why.yaml)" /opt/perf-microflow/bin/perf-microflow \
  "${arguments[@]}" --json
while sleep 2; do runc_here kill "$service_id" USR1; done &
runc_here run --bundle image "$container" >why-answer.json 2>why.err || fail "$(cat why.err)"
target "the Job's first finding is the planted wait" \
  "$(jq '.findings[0] | if .cause == "blocked" and .function == "reload" then 1 else 0 end' \
    why-answer.json)" 'x == 1'
