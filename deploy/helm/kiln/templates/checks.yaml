{{- /* What values.schema.json cannot say, or not in words that help. */}}
{{- with .Values }}
{{- if not (and .image.repository (or .image.tag .image.digest)) }}
  {{- fail "set image.repository, and image.tag or image.digest, to where you have pushed Kiln's image" }}
{{- end }}
{{- if not (or .insecure (and .tls.enabled (or .tokens.enabled .tls.clientCaSecret))) }}
  {{- fail "a server needs tls.enabled, and tokens.enabled or tls.clientCaSecret; insecure=true allows one without" }}
{{- end }}
{{- if and .tls.clientCaSecret (not .tls.enabled) }}
  {{- fail "tls.clientCaSecret needs tls.enabled" }}
{{- end }}
{{- if and .tls.existingSecret (or .tls.extraNames .tls.extraIps) }}
  {{- fail "tls.extraNames and tls.extraIps cannot change the certificate in tls.existingSecret" }}
{{- end }}
{{- if ne (eq .sharedCache.mode "external") (not (empty .sharedCache.url)) }}
  {{- fail "sharedCache.mode=external and sharedCache.url go together" }}
{{- end }}
{{- if and .sharedCache.tlsSecret (hasPrefix "redis://" .sharedCache.url) }}
  {{- fail "sharedCache.tlsSecret needs a sharedCache.url that starts with rediss://" }}
{{- end }}
{{- if and .autoscaling.enabled (gt (int .replicas) (int .autoscaling.maxReplicas)) }}
  {{- fail "replicas is above autoscaling.maxReplicas" }}
{{- end }}
{{- if and .autoscaling.enabled (not (or (dig "requests" "cpu" "" .resources) .resources.limits.cpu)) }}
  {{- fail "autoscaling needs resources.requests.cpu" }}
{{- end }}
{{- $seen := dict }}
{{- range .tokens.tenants }}
  {{- if hasKey $seen .name }}{{ fail (printf "tokens.tenants has %s twice" .name) }}{{ end }}
  {{- $_ := set $seen .name true }}
{{- end }}
{{- end }}
