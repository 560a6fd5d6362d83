apiVersion: v1
kind: ServiceAccount
metadata: {namespace: nebula-system, name: nebula-manager}
---
# Relays run under this account, which has no rights and gives them no token.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: nebula-system, name: nebula-relay}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nebula-manager}
rules:
- apiGroups: [nebula.inftyai.com]
  resources: [nodepools, budgets, costreports, nodeclaims]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [nebula.inftyai.com]
  resources: [gitsources]
  verbs: [get, list, watch]
- apiGroups: [nebula.inftyai.com]
  resources: [nodepools/status, budgets/status, costreports/status, gitsources/status]
  verbs: [patch]
- apiGroups: [nebula.inftyai.com]
  resources: [nodeclaims/status]
  verbs: [update]
# The manager lifts a Pod's scheduling gate, and finishes a deleted Pod as a kubelet does.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [update]
# The manager reads what a Pod's env, volumes and imagePullSecrets name. It never lists these.
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# The manager provisions the PVCs of its own storage classes. It changes no PVC.
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch]
# The manager warns of a Service that cannot work, and mirrors a Pod's policies onto its relay.
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, watch]
# The manager follows a Pod's owners to the workload that pays for it. It asks only for their metadata.
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [replicasets, deployments, statefulsets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list, watch]
- apiGroups: [argoproj.io]
  resources: [workflows]
  verbs: [get, list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch]
- apiGroups: [ray.io]
  resources: [rayclusters]
  verbs: [get, list, watch]
- apiGroups: [serving.knative.dev]
  resources: [revisions]
  verbs: [get, list, watch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [get, list, watch]
# Kubernetes cannot limit a create by name.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, create]
- apiGroups: [""]
  resources: [nodes, nodes/status]
  resourceNames: [nebula-modal, nebula-runpod, nebula-aws, nebula-local, nebula-fake]
  verbs: [patch]
# The manager requests one serving certificate for its kubelet port, and approves that request itself.
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [create]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  resourceNames: [nebula-kubelet]
  verbs: [list, watch, delete]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/approval]
  resourceNames: [nebula-kubelet]
  verbs: [update]
# Neither of these signers issues client certificates.
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  resourceNames: [kubernetes.io/kubelet-serving, beta.eks.amazonaws.com/app-serving]
  verbs: [approve]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# The manager checks who calls its kubelet port and its metrics port.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# The manager patches a GitRepository to tell Flux of a push.
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [gitrepositories]
  verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nebula-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nebula-manager}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: nebula-system, name: nebula-manager}
rules:
# Anyone can send a webhook, so its Secret is read from a cache.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nebula-agent-keys]
  verbs: [update]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch, create, patch, delete]
# Each relay is a Pod with a Secret and a NetworkPolicy. The garbage collector removes those two.
- apiGroups: [""]
  resources: [pods, secrets]
  verbs: [create]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [create, update]
# A standalone manager has no Pod to take the relays' pull secrets from.
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [nebula-manager]
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: nebula-system, name: nebula-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nebula-manager}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-node-lease, name: nebula-manager}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nebula-modal, nebula-runpod, nebula-aws, nebula-local, nebula-fake]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-node-lease, name: nebula-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nebula-manager}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-manager}
---
# This role lets the manager read the CA of the API server's client certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-system, name: nebula-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- {kind: ServiceAccount, namespace: nebula-system, name: nebula-manager}
