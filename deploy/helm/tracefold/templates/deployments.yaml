{{- $scheme := include "tracefold.speaksTLS" . | empty | ternary "HTTP" "HTTPS" }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if eq $scheme "HTTPS" }}{{ $annotations = merge $annotations (dict "prometheus.io/scheme" "https") }}{{ end }}
{{- range $role, $spec := include "tracefold.roles" . | fromJson }}
{{- $settings := dict }}
{{- range $from := eq $role "jobs" | ternary (list "propagation" "processor" "jobs") (list $role) }}
{{- range $name, $value := dig $from "settings" dict $.Values.roles }}{{ $_ := set $settings $name $value }}{{ end }}
{{- end }}
{{- $this := dict "root" $ "role" $role "settings" $settings "tlsSecret" ($.Values.tls).secretName }}
{{- $serves := has $role (list "api" "query") }}
{{- $grpc := and $.Values.grpc (eq $role "api") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tracefold.metadata" $this | nindent 2 }}
spec:
  {{- if not (include "tracefold.scaler" $this) }}
  replicas: {{ $spec.replicas }}
  {{- end }}
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "tracefold.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tracefold.selector" $this | nindent 8 }}
      annotations: {{ toJson $annotations }}
    spec:
      {{- include "tracefold.pod" $this | nindent 6 }}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tracefold.selector" $this | nindent 14 }}
      containers:
        - {{ include "tracefold.container" $this | nindent 10 | trim }}
          args:
            - serve
            {{- /* The Ingress sends some reads to the api pods. */}}
            - --roles={{ $role }}{{ if and (eq $role "api") ($.Values.ingress).enabled }},query{{ end }}
            - --listen=:3000
            - --admin-listen=:8083
            {{- if $grpc }}
            - --grpc-listen=:4317
            {{- end }}
          ports:
            - {name: admin, containerPort: 8083}
            {{- if $serves }}
            - {name: http, containerPort: 3000}
            {{- end }}
            {{- if $grpc }}
            - {name: grpc, containerPort: 4317}
            {{- end }}
          # No probe depends on a server: a restart mends no outage, and the API accepts events while ClickHouse is away.
          startupProbe:
            httpGet: {path: /ready, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /ready, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if $serves }}
          # The pod must have left its Service before it stops listening.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          resources: {{ toJson $spec.resources }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tracefold.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "tracefold.selector" $this | nindent 6 }}
{{- end }}
