image:
  # Required: where you have pushed Kiln's image, and a tag or a digest.
  repository: ""
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
# The names of Secrets, for Valkey's image too.
imagePullSecrets: []

# With autoscaling, the least number.
replicas: 2
autoscaling:
  # It scales only in a cluster that has a metrics server.
  enabled: true
  maxReplicas: 10
  # Of resources.requests.cpu.
  targetCpuPercent: 70
disruptionBudget:
  enabled: true
  maxUnavailable: 1

# kilnd chooses the number and size of its workers from the limits.
resources:
  requests: {cpu: 2, memory: 4Gi}
  limits: {cpu: 2, memory: 4Gi}
# Each replica's disk cache. Its volume, on the node, is a tenth and 1 GiB larger.
cacheGiB: 10
# The longest that one job may run. The grace period follows it.
timeoutSeconds: 60
# How long a pod still takes calls after it has left DNS. Keep it above the time for which an answer is cached:
# usually 30 s by the cluster, and then 10 s by Kiln's clients.
shutdownDelaySeconds: 45
# kilnd's other flags, such as {workers: 4, log-level: debug}.
settings: {}

tls:
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt, in place of a generated one.
  existingSecret: ""
  # More DNS names and addresses for the generated certificate, such as a load balancer's.
  extraNames: []
  extraIps: []
  # A Secret with ca.crt. Clients then need a certificate from that authority.
  clientCaSecret: ""
tokens:
  enabled: true
  # A Secret whose key `tokens` is kilnd's token file, in place of a generated one.
  existingSecret: ""
  # Each gets a generated token in a Secret of its own.
  tenants:
    - name: default
    - name: admin
      admin: true
# Allows a server without TLS, or with neither tokens nor client certificates.
insecure: false

sharedCache:
  # `bundled` runs a Valkey, `external` uses the url, and with `none` each replica compiles for itself.
  mode: bundled
  # rediss://[USER:@]HOST[:PORT][/DATABASE], or redis:// without TLS.
  url: ""
  # A Secret with the key `password`. For the bundled Valkey, one is otherwise generated.
  passwordSecret: ""
  # A Secret with ca.crt. For the bundled Valkey it also has tls.crt and tls.key, and one is otherwise generated.
  tlsSecret: ""
valkey:
  image: valkey/valkey:9.1.0
  # Its container's memory, of which entries may take three quarters.
  memoryMiB: 2048
  cpu: 250m
  nodeSelector: {}
  tolerations: []

# Each list holds NetworkPolicy peers.
networkPolicy:
  enabled: true
  # Who may call: by default, the pods of this namespace. An empty list is nobody.
  clients:
    - podSelector: {}
  # Who may read the metrics, which name tenants and need no token. An empty list is nobody.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Where an external shared cache is. An empty list is any host, on the url's port.
  sharedCache: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # Put on all three, for whatever selects them.
  labels: {}

clusterDomain: cluster.local
# For Valkey too. Set each to null where the cluster assigns them.
podIdentity: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
