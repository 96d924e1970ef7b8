# Runs `why` for a minute on one container of one pod. The answer is the Job's log, and the
# recording stays on the node. Fill in the node and the container:
#
#   node=$(kubectl get pod POD -o jsonpath='{.spec.nodeName}')
#   id=$(kubectl get pod POD -o jsonpath='{.status.containerStatuses[0].containerID}')
#   sed "s|the-node|$node|; s|the-container|$id|" why.yaml | kubectl create -f -
apiVersion: batch/v1
kind: Job
metadata:
  generateName: why-
  namespace: perf-microflow
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      nodeName: the-node
      hostPID: true
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: why
          image: perf-microflow
          # With --capture=auto in place of none, the recording could be replayed. It would then
          # hold the pod's memory, and the sandbox needs SETUID, SETGID and KILL to run as nobody.
          args:
            - why
            - --container=the-container
            - --duration=60s
            - --capture=none
            - --output=/recordings/$(POD_NAME).data
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              # As in watch.yaml, some nodes need SYS_ADMIN too.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYS_NICE, SYSLOG]
          volumeMounts:
            - {name: recordings, mountPath: /recordings}
            - {name: tracefs, mountPath: /sys/kernel/tracing, readOnly: true}
      volumes:
        - name: recordings
          hostPath: {path: /var/lib/perf-microflow/why, type: DirectoryOrCreate}
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing, type: Directory}
