{{- $ingress := .Values.ingress | default dict }}
{{- $name := include "tracefold.name" . }}
{{- $tls := include "tracefold.speaksTLS" . }}
{{- if $ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tracefold.metadata" (dict "root" . "role" "http") | nindent 2 }}
  annotations: {{ include "tracefold.ingressAnnotations" (dict "own" $ingress.annotations "protocol" ($tls | empty | ternary "HTTP" "HTTPS")) }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecretName }}
  tls: [{hosts: [{{ quote $ingress.host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ required "ingress.host must be the name under which clients reach Tracefold" $ingress.host | quote }}
      http:
        paths:
          {{- if gt (int .Values.roles.query.replicas) 0 }}
          # An Ingress cannot route by method. /scores is written as well as read, so it is left to the api pods.
          {{- range list "traces" "observations" "sessions" "metrics" "v2/observations" "v2/metrics" "v2/scores" "v3/scores" }}
          - {path: /api/public/{{ . }}, pathType: Prefix, backend: {service: {name: {{ $name }}-query, port: {name: http}}}}
          {{- end }}
          {{- end }}
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}-api, port: {name: http}}}}
{{- if ($ingress.grpc).host }}
{{- if not .Values.grpc }}{{ fail "ingress.grpc.host needs grpc=true" }}{{ end }}
{{- if eq $ingress.grpc.host $ingress.host }}{{ fail "ingress.grpc.host must differ from ingress.host" }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tracefold.metadata" (dict "root" . "role" "grpc") | nindent 2 }}
  annotations: {{ include "tracefold.ingressAnnotations" (dict "own" $ingress.grpc.annotations "protocol" ($tls | empty | ternary "GRPC" "GRPCS")) }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.grpc.tlsSecretName }}
  tls: [{hosts: [{{ quote $ingress.grpc.host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ quote $ingress.grpc.host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}-api, port: {name: grpc}}}}
{{- end }}
{{- end }}
