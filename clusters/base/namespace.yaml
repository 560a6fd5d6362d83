apiVersion: v1
kind: Namespace
metadata:
  name: nebula-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  annotations:
    # Pruning the namespace would delete the ledger and the credentials.
    kustomize.toolkit.fluxcd.io/prune: disabled
---
# GKE admits a critical Pod only under a quota for its class.
apiVersion: v1
kind: ResourceQuota
metadata: {namespace: nebula-system, name: nebula-critical-pods}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
