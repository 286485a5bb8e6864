# An autoscaling cluster for the dask-kubernetes operator. See docs/deploy.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: distalign
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: &image distalign:latest  # the name under which you pushed deploy/Dockerfile
          args: [dask, scheduler, --protocol=tls, --no-dashboard, "--dashboard-address=:8787",
                 --tls-ca-file=/tls/ca.pem, --tls-cert=/tls/cert.pem, --tls-key=/tls/key.pem]
          env:
            # The operator has no certificate, so it asks over HTTP how many workers are wanted.
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: '["distributed.http.health", "distributed.http.scheduler.api"]'
            - {name: DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL, value: 500ms}  # saves most idle CPU
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          volumeMounts: &mounts
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes: &volumes
        - name: tls
          secret: {secretName: distalign-tls}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: distalign, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 1
    spec:
      containers:
        - name: worker
          image: *image
          # Without a limit, Dask would divide the pod's memory by the node's cores.
          args: [dask, worker, --name=$(DASK_WORKER_NAME), --nthreads=1, --memory-limit=4GiB,
                 --no-dashboard, "--dashboard-address=127.0.0.1:0",
                 --tls-ca-file=/tls/ca.pem, --tls-cert=/tls/cert.pem, --tls-key=/tls/key.pem]
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://distalign-scheduler:8786"}
          envFrom:
            - secretRef: {name: distalign-s3, optional: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts: *mounts
      volumes: *volumes
---
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: distalign
spec:
  cluster: distalign
  minimum: 1
  maximum: 50
---
# The scheduler's HTTP API has no login, so only the operator may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distalign-scheduler
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: distalign, dask.org/component: scheduler}
  ingress:
    - ports: [{port: 8786}]
    - ports: [{port: 8787}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
