# Tries a new build on a folder of recordings, with the work spread over four test machines. The
# last index waits for the others and gives the verdict, so the Job succeeds only on a pass.
#
# The volume must be shared by all the machines. It has the recordings in recordings/ and the new
# build in new/, both readable by user 65534, who must also be able to write in results/.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: gate-
  namespace: perf-microflow
spec:
  completionMode: Indexed
  # One more than the number of parts in `args`.
  completions: 5
  parallelism: 5
  backoffLimit: 4
  activeDeadlineSeconds: 7200
  ttlSecondsAfterFinished: 86400
  # A verdict is final. Only a pod that was lost is tried again.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [1, 2, 3]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: perf-microflow-gate}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      nodeSelector: {perf-microflow/test-machine: 'true'}
      # Two replays on one machine would disturb each other's caches.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: perf-microflow-gate}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
      containers:
        - name: gate
          image: perf-microflow
          command: [/opt/perf-microflow/share/perf-microflow/gate]
          args:
            - $(INDEX)
            - '4'
            - /work/recordings
            - /work/results/$(JOB_NAME)
            - --binary=/work/new/redis-server
            - --fail-above=5%
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: JOB_NAME
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
          # Whole CPUs with equal limits give it cores of its own, under the static CPU policy.
          resources:
            requests: {cpu: 2, memory: 4Gi}
            limits: {cpu: 2, memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: perf-microflow-gate}
        - name: tmp
          emptyDir: {}
