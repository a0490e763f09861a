{{- if and .Values.tokens.enabled (not .Values.tokens.existingSecret) }}
{{- $file := "" }}
{{- range .Values.tokens.tenants }}
{{- $suffix := print "-token-" .name }}
{{- $token := include "kiln.keptRandom" (list $ (print (include "kiln.name" $) $suffix) "token") | trim }}
{{- $file = printf "%stenant=%s token=%s%s\n" $file .name $token (ternary "" " admin" (not .admin)) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "kiln.metadata" (list $ "server" $suffix) | nindent 2 }}
data:
  token: {{ b64enc $token | quote }}
---
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "kiln.metadata" (list . "server" "-tokens") | nindent 2 }}
data:
  tokens: {{ b64enc $file }}
{{- end }}
