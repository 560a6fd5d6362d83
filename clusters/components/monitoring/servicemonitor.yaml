# Prometheus does not verify the manager's certificate, so it sends the token of an account that can only read metrics.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: nebula-system, name: nebula-scraper}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  namespace: nebula-system
  name: nebula-scraper
  annotations: {kubernetes.io/service-account.name: nebula-scraper}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nebula-scraper}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nebula-metrics-reader}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-scraper}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {namespace: nebula-system, name: nebula-manager}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nebula-manager}
  endpoints:
  - port: metrics
    scheme: https
    tlsConfig: {insecureSkipVerify: true}
    authorization:
      credentials: {name: nebula-scraper, key: token}
