# A scheduler with the Jobs page, workers and an S3 server. See docs/deploy.md.
name: distalign

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${S3_KEY:?choose a name for the S3 key}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?choose a secret for the S3 key}

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  user: ${OWNER:-1000}  # only its owner can read the TLS key
  volumes: ["./tls:/tls:ro"]
  restart: unless-stopped

x-environment: &environment
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_EC2_METADATA_DISABLED: "true"
  HOME: /tmp

services:
  scheduler:
    <<: *node
    command: distalign cluster --root s3://cohorts --workers 0 --host 0.0.0.0 --tls /tls --jobs /jobs
    environment:
      <<: *environment
      DISTALIGN_TOKEN: ${DISTALIGN_TOKEN:?choose a token for the dashboard}
    volumes: ["./tls:/tls:ro", "jobs:/jobs"]
    ports: ["127.0.0.1:8786:8786", "127.0.0.1:8787:8787"]
    depends_on: [s3]

  worker:
    <<: *node
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 4GiB
      --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    environment: *environment
    deploy: {replicas: 2}
    depends_on: [scheduler]

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port asks for the key, so the server's other ports stay on its loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *keys
    volumes: ["objects:/data"]
    ports: ["127.0.0.1:8333:8333"]
    restart: unless-stopped

volumes:
  jobs:
  objects:
