# The install binds none of these roles. Bind them to your own users.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nebula-viewer}
rules:
- apiGroups: [nebula.inftyai.com]
  resources: [nodepools, budgets, nodeclaims, gitsources, costreports]
  verbs: [get, list, watch]
# `nebula explain` reads these.
- apiGroups: [""]
  resources: [nodes, namespaces]
  verbs: [get]
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get, list]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nebula-editor}
rules:
- apiGroups: [nebula.inftyai.com]
  resources: [nodepools, budgets, costreports]
  verbs: [get, list, watch, create, update, patch, delete]
# Deleting a NodeClaim ends its instance.
- apiGroups: [nebula.inftyai.com]
  resources: [nodeclaims]
  verbs: [get, list, watch, delete]
# Whoever can write a GitSource can have the Secret of another source sent to a URL of their choice.
- apiGroups: [nebula.inftyai.com]
  resources: [gitsources]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, namespaces]
  verbs: [get]
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get, list]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list]
---
# Bind this role in nebula-system, beside nebula-viewer or nebula-editor, so that `nebula explain` can read the price overrides.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: nebula-system, name: nebula-prices-viewer}
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nebula-metrics-reader}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
