# The DaemonSet and the Job for `why` use the host's PID namespace, which Pod Security allows only
# at this level.
apiVersion: v1
kind: Namespace
metadata:
  name: perf-microflow
  labels:
    pod-security.kubernetes.io/enforce: privileged
