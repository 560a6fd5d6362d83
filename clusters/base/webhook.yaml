apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: nebula
webhooks:
- name: pods.nebula.inftyai.com
  admissionReviewVersions: [v1]
  sideEffects: None
  # If a failure let a Pod through, it would run ungated on a real node.
  failurePolicy: Fail
  # Another webhook may add what Nebula must refuse or tolerate.
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 5
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  objectSelector:
    matchLabels:
      nebula.inftyai.com/enabled: "true"
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, nebula-system]}
  # There is no caBundle here, so Flux's drift correction keeps the one that nebula-admission writes.
  clientConfig:
    service: {namespace: nebula-system, name: nebula-admission, path: /mutate-pod, port: 443}
