# Headless, because clients spread their calls over a name's addresses. A cluster IP would pin each to one replica.
apiVersion: v1
kind: Service
metadata:
  {{- include "kiln.metadata" (list . "server" "") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "kiln.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: grpc, port: 7433, targetPort: grpc, appProtocol: {{ ternary "tls" "grpc" .Values.tls.enabled }}}
    - {name: metrics, port: 9464, targetPort: metrics, appProtocol: http}
