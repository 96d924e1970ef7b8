# Watches one service on every node. Change the image, and the lines that name Redis.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: watch-redis
  namespace: perf-microflow
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: perf-microflow, app.kubernetes.io/instance: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: perf-microflow, app.kubernetes.io/instance: redis}
    spec:
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      hostPID: true
      automountServiceAccountToken: false
      containers:
        - name: watch
          image: perf-microflow
          args:
            - watch
            - --name=redis-server
            - --function=call
            - --tail=p99.9
            - --dir=/recordings
            - --textfile=/textfiles/microflow-redis.prom
            - --label=host=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          # There is no limit on CPU time: a throttled recorder is late in taking its probes out.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The runtimes' default profile forbids reading a process that has another profile.
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              # Add SYS_ADMIN, and remove allowPrivilegeEscalation, on a node with Linux before 6.10
              # or with kernel.perf_event_paranoid above 2.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYS_NICE, SYSLOG]
          volumeMounts:
            - {name: recordings, mountPath: /recordings}
            - {name: textfiles, mountPath: /textfiles}
            - {name: tracefs, mountPath: /sys/kernel/tracing, readOnly: true}
      volumes:
        - name: recordings
          hostPath: {path: /var/lib/perf-microflow/redis, type: DirectoryOrCreate}
        # node-exporter's --collector.textfile.directory must be the same folder of the node.
        - name: textfiles
          hostPath: {path: /var/lib/prometheus/node-exporter, type: DirectoryOrCreate}
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing, type: Directory}
