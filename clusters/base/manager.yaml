apiVersion: apps/v1
kind: Deployment
metadata: {namespace: nebula-system, name: nebula-manager}
spec:
  replicas: 1
  # The ledger's volume takes one Pod at a time.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: nebula-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nebula-manager}
    spec:
      serviceAccountName: nebula-manager
      # While the manager is down, machines are billed and nothing ends them.
      priorityClassName: system-cluster-critical
      # The manager waits up to 80 s for its launches in flight, and then up to 20 s for the ledger's last backup.
      terminationGracePeriodSeconds: 110
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: manager
        image: ghcr.io/nebula-gitops/nebula:latest
        args:
        - run
        - --providers=$(NEBULA_PROVIDERS)
        - --cost-labels=$(NEBULA_COST_LABELS)
        - --node-ip=$(POD_IP)
        - --kubelet-bind-address=:10250
        - --hook-bind-address=:9292
        - --metrics-bind-address=:8443
        - --log-format=json
        env:
        - {name: NEBULA_PROVIDERS, value: modal}
        - {name: NEBULA_COST_LABELS, value: team}
        # This is the default of --data-dir, also for commands run through kubectl exec.
        - {name: NEBULA_DATA_DIR, value: /data}
        # Modal's SDK fails without a home folder.
        - {name: HOME, value: /tmp}
        # This is enough for 10,000 Pods. Raise it for more, or garbage collection takes up to half the CPU.
        - {name: GOMEMLIMIT, value: 290MiB}
        # Most of the heap is caches that stay. So it need not double before each collection.
        - {name: GOGC, value: "60"}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        # Relays take their image, pull secrets and tolerations from this Pod.
        - name: NEBULA_POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        ports:
        - {name: kubelet, containerPort: 10250}
        - {name: hook, containerPort: 9292}
        - {name: metrics, containerPort: 8443}
        # The manager answers once it has the lease and has filled its caches.
        startupProbe:
          httpGet: {scheme: HTTPS, port: metrics, path: /readyz}
          periodSeconds: 2
          failureThreshold: 300
        readinessProbe:
          httpGet: {scheme: HTTPS, port: metrics, path: /readyz}
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {scheme: HTTPS, port: metrics, path: /healthz}
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: nebula-data}
      - name: tmp
        emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  namespace: nebula-system
  name: nebula-data
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    # The volume may have been grown, and cannot shrink, so neither Flux nor `nebula install` applies it again.
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  namespace: nebula-system
  name: nebula-manager
  labels: {app.kubernetes.io/name: nebula-manager}
spec:
  selector: {app.kubernetes.io/name: nebula-manager}
  ports:
  - {name: hook, port: 80, targetPort: hook}
  - {name: metrics, port: 8443, targetPort: metrics}
---
# Each of these ports checks its callers, and the API server has no address that a policy could name.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: nebula-system, name: nebula-manager}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nebula-manager}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: kubelet}]
  - ports: [{port: hook}]
  - ports: [{port: metrics}]
    from: [{namespaceSelector: {}}]
