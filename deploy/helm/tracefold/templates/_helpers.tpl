{{/* The start of every name. It leaves room for the longest role. */}}
{{- define "tracefold.name" -}}
{{- ternary .Release.Name (printf "%s-tracefold" .Release.Name) (contains "tracefold" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{/* It is empty if the pods' ports speak plain HTTP. */}}
{{- define "tracefold.speaksTLS" -}}
{{- if or (.Values.tls).secretName .Values.settings.TRACEFOLD_TLS_CERT_FILE }}true{{ end -}}
{{- end -}}

{{/* The variables that follow from the values under kafka, as JSON. */}}
{{- define "tracefold.kafkaSettings" -}}
{{- $oauth := (.Values.kafka).oauth | default dict }}
{{- if and (.Values.kafka).iam $oauth.tokenUrl }}{{ fail "set kafka.iam or kafka.oauth.tokenUrl, not both" }}{{ end }}
{{- $extensions := list }}
{{- range $name, $value := $oauth.extensions }}{{ $extensions = append $extensions (printf "%s=%s" $name $value) }}{{ end }}
{{- dict
  "TRACEFOLD_KAFKA_SASL_MECHANISM" ((.Values.kafka).iam | empty | ternary "" "AWS_MSK_IAM")
  "TRACEFOLD_KAFKA_OAUTH_TOKEN_URL" ($oauth.tokenUrl | default "")
  "TRACEFOLD_KAFKA_OAUTH_CLIENT_ID" ($oauth.clientId | default "")
  "TRACEFOLD_KAFKA_OAUTH_SCOPE" ($oauth.scope | default "")
  "TRACEFOLD_KAFKA_OAUTH_AUDIENCE" ($oauth.audience | default "")
  "TRACEFOLD_KAFKA_OAUTH_EXTENSIONS" (join "," $extensions)
  | toJson }}
{{- end -}}

{{/* The variables that follow from the values under feed, as JSON. */}}
{{- define "tracefold.feedSettings" -}}
{{- $feed := .Values.feed | default dict }}
{{- dict
  "TRACEFOLD_FEED" ($feed.encoding | default "")
  "TRACEFOLD_FEED_FIELDS" (join "," $feed.fields)
  "TRACEFOLD_FEED_RETENTION" ($feed.retention | default "")
  "TRACEFOLD_FEED_REGISTRY_URL" ($feed.registryUrl | default "")
  | toJson }}
{{- end -}}

{{/* The roles that are deployed, as JSON. */}}
{{- define "tracefold.roles" -}}
{{- $encoding := .Values.settings.TRACEFOLD_FEED | default (.Values.feed).encoding | toString | lower }}
{{- has $encoding (list "json" "avro") | ternary .Values.roles (omit .Values.roles "feed") | toJson }}
{{- end -}}

{{/*
An Ingress's "own" annotations, over those that ingress-nginx needs. It would refuse a body above 1 MB, which SDKs do
not send again, and write bodies to its disk before they are masked.
*/}}
{{- define "tracefold.ingressAnnotations" -}}
{{- $all := dict
  "nginx.ingress.kubernetes.io/backend-protocol" .protocol
  "nginx.ingress.kubernetes.io/proxy-body-size" "0"
  "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "180" }}
{{- range $name, $value := .own }}{{ $_ := set $all $name (toString $value) }}{{ end }}
{{- toJson $all }}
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

{{/* This and the container also take "tlsSecret", the name of a Secret to mount. */}}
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
{{- $volumes := $values.volumes }}
{{- with .tlsSecret }}
{{- $volumes = append $volumes (dict "name" "tracefold-tls" "secret" (dict "secretName" . "defaultMode" 0440)) }}
{{- end }}
volumes: {{ toJson $volumes }}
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
{{- $mounts := $values.volumeMounts }}
{{- $settings := merge (include "tracefold.kafkaSettings" .root | fromJson) (include "tracefold.feedSettings" .root | fromJson) }}
{{- if .tlsSecret }}
{{- /* The whole folder is mounted, because Kubernetes does not renew a file that is mounted alone. */}}
{{- $mounts = append $mounts (dict "name" "tracefold-tls" "mountPath" "/var/run/tracefold/tls" "readOnly" true) }}
{{- $_ := set $settings "TRACEFOLD_TLS_CERT_FILE" "/var/run/tracefold/tls/tls.crt" }}
{{- $_ := set $settings "TRACEFOLD_TLS_KEY_FILE" "/var/run/tracefold/tls/tls.key" }}
{{- end }}
volumeMounts: {{ toJson $mounts }}
{{- with $values.existingSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
env:
  - {name: TRACEFOLD_PARTITIONS, value: {{ $values.partitions | int | quote }}}
  {{- range $name, $value := $values.settings }}{{ if ne (toString $value) "" }}{{ $_ := set $settings $name $value }}{{ end }}{{ end }}
  {{- range $name, $value := .settings }}{{ $_ := set $settings $name $value }}{{ end }}
  {{- range $name, $value := $settings }}
  {{- /* As JSON, a large number has no exponent. An empty variable would hide the secret's, and Kubernetes expands a single $. */}}
  {{- with kindIs "string" $value | ternary $value (toJson $value) }}
  - {name: {{ quote $name }}, value: {{ replace "$" "$$" . | toJson }}}
  {{- end }}
  {{- end }}
{{- end -}}
