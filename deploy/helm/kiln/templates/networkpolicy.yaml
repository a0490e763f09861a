{{- if .Values.networkPolicy.enabled }}
{{- $server := dict "matchLabels" (include "kiln.selector" (list . "server") | fromYaml) }}
{{- $valkey := dict "matchLabels" (include "kiln.selector" (list . "valkey") | fromYaml) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kiln.metadata" (list . "server" "") | nindent 2 }}
spec:
  podSelector: {{ toJson $server }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peers would admit everyone, so it is left out. */}}
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports: [{port: 7433}]
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - from: {{ toJson . }}
      ports: [{port: 9464}]
    {{- end }}
  {{- if ne .Values.sharedCache.mode "none" }}
  egress:
    # Clusters differ in where their name server is.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if eq .Values.sharedCache.mode "bundled" }}
    - to: [{podSelector: {{ toJson $valkey }}}]
      ports: [{port: 6379}]
    {{- else }}
    - to: {{ toJson .Values.networkPolicy.sharedCache }}
      ports: [{port: {{ (urlParse .Values.sharedCache.url).host | regexFind ":[0-9]+$" | trimPrefix ":" | default 6379 }}}]
    {{- end }}
  {{- end }}
{{- if eq .Values.sharedCache.mode "bundled" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kiln.metadata" (list . "valkey" "-valkey") | nindent 2 }}
spec:
  podSelector: {{ toJson $valkey }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {{ toJson $server }}}]
      ports: [{port: 6379}]
{{- end }}
{{- end }}
