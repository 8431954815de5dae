{{/* The start of every name. It leaves room for the longest role. */}}
{{- define "tracefold.name" -}}
{{- ternary .Release.Name (printf "%s-tracefold" .Release.Name) (contains "tracefold" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{/* The rest take a dict of "root" and "role". */}}
{{- define "tracefold.selector" -}}
app.kubernetes.io/name: tracefold
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end -}}

{{- define "tracefold.metadata" -}}
name: {{ include "tracefold.name" .root }}-{{ .role }}
labels:
  {{- include "tracefold.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end -}}

{{/* What scales a role: "cpu", "lag" or nothing. */}}
{{- define "tracefold.scaler" -}}
{{- $by := ternary "cpu" "lag" (has .role (list "api" "query")) -}}
{{- if and (ne .role "jobs") (get .root.Values.autoscaling $by).enabled (gt (int (get .root.Values.roles .role).replicas) 0) }}{{ $by }}{{ end -}}
{{- end -}}

{{- define "tracefold.pod" -}}
{{- $values := .root.Values -}}
automountServiceAccountToken: false
# Kubernetes would otherwise set variables that begin with TRACEFOLD_.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- with $values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
volumes: {{ toJson $values.volumes }}
{{- end -}}

{{/* It also takes "settings", which win over the shared ones. They are in the pod, so a change rolls it and a rollback restores it. */}}
{{- define "tracefold.container" -}}
{{- $values := .root.Values -}}
name: {{ .role }}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts: {{ toJson $values.volumeMounts }}
{{- with $values.existingSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
env:
  - {name: TRACEFOLD_PARTITIONS, value: {{ $values.partitions | int | quote }}}
  {{- $settings := deepCopy $values.settings }}
  {{- range $name, $value := .settings }}{{ $_ := set $settings $name $value }}{{ end }}
  {{- range $name, $value := $settings }}
  {{- /* As JSON, a large number has no exponent. An empty variable would hide the secret's, and Kubernetes expands a single $. */}}
  {{- with kindIs "string" $value | ternary $value (toJson $value) }}
  - {name: {{ quote $name }}, value: {{ replace "$" "$$" . | toJson }}}
  {{- end }}
  {{- end }}
{{- end -}}
