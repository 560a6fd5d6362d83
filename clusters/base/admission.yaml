apiVersion: v1
kind: ServiceAccount
metadata: {namespace: nebula-system, name: nebula-admission}
---
# nebula-admission fills this empty Secret in, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  namespace: nebula-system
  name: nebula-admission-tls
  annotations:
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: nebula-system, name: nebula-admission}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nebula-admission-tls]
  verbs: [get, update]
# These hold the price overrides.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: nebula-system, name: nebula-admission}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nebula-admission}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-admission}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nebula-admission}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [nebula]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nebula-admission}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nebula-admission}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-admission}
---
# While the manager is down, admission keeps the virtual Nodes ready, and so their Pods behind their Services.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-node-lease, name: nebula-admission}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nebula-modal, nebula-runpod, nebula-aws, nebula-local, nebula-fake]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-node-lease, name: nebula-admission}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nebula-admission}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-admission}
---
# Admission judges each Pod against its pool, its PVCs and the virtual Nodes, and warns if it names a Service.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nebula-admission-reader}
rules:
- apiGroups: [nebula.inftyai.com]
  resources: [nodepools, budgets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, namespaces, services]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [get]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nebula-admission-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nebula-admission-reader}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-admission}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: nebula-system, name: nebula-admission}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: nebula-admission}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nebula-admission}
    spec:
      serviceAccountName: nebula-admission
      priorityClassName: system-cluster-critical
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: nebula-admission}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: admission
        image: ghcr.io/nebula-gitops/nebula:latest
        args:
        - admission
        - --bind-address=:9443
        - --log-format=json
        ports:
        - {name: https, containerPort: 9443}
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 2
          failureThreshold: 150
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /healthz}
          timeoutSeconds: 5
        # A deleted Pod goes on serving until the API server has stopped sending to it.
        lifecycle:
          preStop: {sleep: {seconds: 5}}
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: nebula-system, name: nebula-admission}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nebula-admission}
---
apiVersion: v1
kind: Service
metadata: {namespace: nebula-system, name: nebula-admission}
spec:
  selector: {app.kubernetes.io/name: nebula-admission}
  ports:
  - {name: https, port: 443, targetPort: https}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: nebula-system, name: nebula-admission}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nebula-admission}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: https}]
