# With this component, cert-manager makes the webhook's certificate, and nebula-admission does not.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- certificate.yaml
patches:
- patch: |
    {apiVersion: v1, kind: Secret, metadata: {namespace: nebula-system, name: nebula-admission-tls}, $patch: delete}
- target: {group: rbac.authorization.k8s.io, kind: ClusterRole|ClusterRoleBinding, name: nebula-admission}
  patch: |
    {apiVersion: v1, kind: Any, metadata: {name: any}, $patch: delete}
- target: {kind: Role, name: nebula-admission}
  patch: |
    - {op: replace, path: /rules/0/verbs, value: [get]}
- target: {kind: Deployment, name: nebula-admission}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --external-certificate}
- patch: |
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata:
      name: nebula
      annotations: {cert-manager.io/inject-ca-from: nebula-system/nebula-admission-ca}
- patch: |
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata:
      name: nebula
      annotations: {cert-manager.io/inject-ca-from: nebula-system/nebula-admission-ca}
