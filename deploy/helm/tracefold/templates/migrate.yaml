{{- $this := dict "root" $ "role" "migrate" "settings" dict }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tracefold.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "tracefold.selector" $this | nindent 8 }}
    spec:
      {{- include "tracefold.pod" $this | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "tracefold.container" $this | nindent 10 | trim }}
          args: [migrate]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
