# There is no published image. Build one with "docker build", push it, and name it here.
image: ""
imagePullSecrets: []

# 1, 3 or 5. Choose it at the install: a cluster's members change by "cairnmq cluster add", and not by scaling.
replicas: 3

auth:
  # The first administrator, who is made once, with the data.
  username: admin
  # A secret with the keys username, password and cluster-secret. Without one, the chart makes its
  # own and keeps it over upgrades. A tool that only renders charts, such as Argo CD, needs this set.
  existingSecret: ""

tls:
  # A secret with tls.crt and tls.key, as cert-manager makes. With it, the service has only ports with TLS.
  # Each pod still serves plain HTTP on 15672, for probes and Prometheus.
  secretName: ""

persistence:
  size: 10Gi
  # Empty for the default class.
  storageClass: ""

# The broker keeps to 40% of the memory limit, and the rest caches its files. A limit of CPU would pause all clients at once.
resources:
  requests:
    cpu: "1"
    memory: 1Gi
  limits:
    memory: 1Gi

service:
  type: ClusterIP
  annotations: {}

# With required, no two pods share a machine. With preferred they may, and a cluster then outlasts less.
antiAffinity: required
nodeSelector: {}
tolerations: []

# For the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  # A secret with the username and the password of a user who has the tag monitoring. It is required.
  secretName: ""

# More settings, by their variables, such as CAIRNMQ_OAUTH_ISSUER. The volumes are for the files that those name.
env: {}
extraVolumes: []
extraVolumeMounts: []
