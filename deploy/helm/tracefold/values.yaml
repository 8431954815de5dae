image:
  # Build the Dockerfile and push it to your registry.
  repository: tracefold
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Variables for every process, from docs/reference/configuration.md. The first three are required, here or in the secret.
settings:
  TRACEFOLD_KAFKA_BROKERS: ""
  CLICKHOUSE_URL: ""
  LANGFUSE_S3_EVENT_UPLOAD_BUCKET: ""
  LANGFUSE_S3_EVENT_UPLOAD_REGION: ""
  LANGFUSE_MIGRATION_V4_WRITE_MODE: ""

# A Secret of yours whose keys are further variables, such as TRACEFOLD_ADMIN_TOKEN, CLICKHOUSE_PASSWORD,
# TRACEFOLD_KAFKA_PASSWORD and LANGFUSE_S3_EVENT_UPLOAD_SECRET_ACCESS_KEY.
existingSecret: ""

# How to sign in to Kafka without a password. See docs/operate/kafka.md.
kafka:
  # Amazon MSK's IAM, with the role of serviceAccountName.
  iam: false
  # OAUTHBEARER. Put TRACEFOLD_KAFKA_OAUTH_CLIENT_SECRET in the secret.
  oauth:
    tokenUrl: ""
    clientId: ""
    scope: ""
    audience: ""
    # For Confluent Cloud, logicalCluster and identityPoolId.
    extensions: {}

# The feed of stored spans and scores. See docs/use/feed.md.
feed:
  # json or avro. To stop a feed that has been on, set "off".
  encoding: ""
  # Field groups to add: io, metadata, tools, experiment.
  fields: []
  # By default 3d.
  retention: ""
  # For avro. If it holds a password, put TRACEFOLD_FEED_REGISTRY_URL in the secret.
  registryUrl: ""

# Partitions of each topic that the migration creates. No more pods than that can share a stage.
partitions: 12

# A ServiceAccount of yours, such as one that gives access to the bucket. The migration uses it too.
serviceAccountName: ""

# For the servers' certificates, and masking rules.
volumes: []
volumeMounts: []

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8083"
nodeSelector: {}
tolerations: []

# Also take OTLP over gRPC, on port 4317 of the api service.
grpc: false

tls:
  # A Secret of yours with tls.crt and tls.key. Every port of every pod then speaks TLS. A renewal needs no restart.
  secretName: ""

# One address for the api and query services. The admin port is never part of it.
ingress:
  enabled: false
  className: ""
  host: ""
  # A Secret with the host's certificate, for the ingress controller.
  tlsSecretName: ""
  # The chart sets those that ingress-nginx needs. These win.
  annotations: {}
  # A second Ingress for OTLP over gRPC, if it is given a host of its own.
  grpc:
    host: ""
    tlsSecretName: ""
    annotations: {}

autoscaling:
  # Scales api and query on CPU.
  cpu:
    enabled: false
    percent: 70
  # Scales the stages on their lag. It needs KEDA, and a Prometheus that scrapes the pods.
  lag:
    enabled: false
    prometheus: ""
    # Labels that select this release's series. By default its namespace.
    selector: ""

# Each role is one Deployment. With autoscaling, replicas is the least. A role's settings win over the shared ones.
# A process sizes its budgets to its memory limit, so requests equal limits where ingestion can fill them. The API takes
# only what it could process itself, so keep the processor's limit at least as high.
roles:
  api:
    replicas: 2
    maxReplicas: 12
    settings: {}
    resources:
      requests: {cpu: "1", memory: 2Gi}
      limits: {memory: 2Gi}
  query:
    replicas: 2
    maxReplicas: 6
    settings: {}
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
  processor:
    replicas: 2
    maxReplicas: 12
    # Uncommitted records for each pod.
    lagPerPod: 20000
    settings: {}
    resources:
      requests: {cpu: "1", memory: 2Gi}
      limits: {memory: 2Gi}
  writer:
    # More writers make smaller blocks, which cost ClickHouse more.
    replicas: 2
    maxReplicas: 4
    lagPerPod: 20000
    settings: {}
    resources:
      requests: {cpu: 500m, memory: 2Gi}
      limits: {memory: 2Gi}
  propagation:
    replicas: 1
    maxReplicas: 4
    lagPerPod: 100000
    settings: {}
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
  # Deployed only with feed.encoding. Each record that it reads names many rows.
  feed:
    replicas: 1
    maxReplicas: 4
    lagPerPod: 5000
    settings: {}
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 2Gi}
  # Deletions, sweeps, exports and the other background jobs. One pod works, and any other waits to take over.
  # It also gets the settings of propagation and processor, which run the jobs while no pod of this role can.
  jobs:
    replicas: 1
    settings: {}
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 4Gi}
