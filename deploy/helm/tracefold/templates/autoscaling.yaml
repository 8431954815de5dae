{{- range $role, $spec := include "tracefold.roles" . | fromJson }}
{{- $this := dict "root" $ "role" $role }}
{{- $scaler := include "tracefold.scaler" $this }}
{{- $name := printf "%s-%s" (include "tracefold.name" $) $role }}
{{- $most := max $spec.replicas $spec.maxReplicas }}
{{- if eq $scaler "cpu" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "tracefold.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ $spec.replicas }}
  maxReplicas: {{ $most }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $.Values.autoscaling.cpu.percent }}}
{{- else if eq $scaler "lag" }}
{{- $lag := $.Values.autoscaling.lag }}
{{- $series := $lag.selector | default (printf "namespace=%q" $.Release.Namespace) }}
{{- $stages := eq $role "writer" | ternary "writer-.+" $role }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "tracefold.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ $spec.replicas }}
  # A pod beyond the number of partitions would have nothing to do.
  maxReplicaCount: {{ max $spec.replicas (min $most $.Values.partitions) }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change moves partitions and empties their caches.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 2, periodSeconds: 60}]
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 120}]
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling.lag.prometheus must be the URL of your Prometheus" $lag.prometheus | quote }}
        # Every pod reports the lag of the whole cluster.
        # More pods do not shorten a span's wait for its root.
        query: {{ printf "sum(max by (stage) (tracefold_stage_lag_records{stage=~%q,%s} - tracefold_stage_waiting_records))" $stages $series | quote }}
        threshold: {{ $spec.lagPerPod | int | quote }}
        # A lag that is unknown must not count as none.
        ignoreNullValues: "false"
{{- end }}
{{- end }}
