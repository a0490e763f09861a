{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- $name := include "kiln.name" . }}
{{- $host := include "kiln.host" . }}
{{- /* The authority is kept apart, so that clients go on trusting a certificate that is issued anew. */}}
{{- $ca := dict }}
{{- with (lookup "v1" "Secret" .Release.Namespace (print $name "-ca")).data }}
  {{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
  {{- $ca = genCAWithKey "Kiln authority" 3650 (genPrivateKey "ecdsa") }}
{{- end }}
{{- $names := concat (list $name (trimSuffix ".svc" $host) $host (print $host "." .Values.clusterDomain)) .Values.tls.extraNames }}
{{- $inputs := list $ca.Cert $names .Values.tls.extraIps | toJson | sha256sum }}
{{- $old := lookup "v1" "Secret" .Release.Namespace (print $name "-tls") }}
{{- $data := $old.data }}
{{- if ne $inputs (dig "metadata" "annotations" "checksum/inputs" "" $old) }}
  {{- $new := genSignedCertWithKey $name .Values.tls.extraIps $names 3650 $ca (genPrivateKey "ecdsa") }}
  {{- $data = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "kiln.metadata" (list . "server" "-ca") | nindent 2 }}
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "kiln.metadata" (list . "server" "-tls") | nindent 2 }}
  annotations:
    checksum/inputs: {{ quote $inputs }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
