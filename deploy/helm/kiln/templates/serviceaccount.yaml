apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kiln.metadata" (list . "server" "") | nindent 2 }}
automountServiceAccountToken: false
