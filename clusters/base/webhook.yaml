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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: nebula
webhooks:
# This webhook only warns, so a workload's creation never depends on Nebula.
- name: workloads.nebula.inftyai.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 2
  rules:
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  - {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: ["*"], resources: [leaderworkersets], operations: [CREATE, UPDATE]}
  - {apiGroups: [kubeflow.org], apiVersions: ["*"], resources: [pytorchjobs], operations: [CREATE, UPDATE]}
  matchConditions:
  # The workload's own labels count too, as a label that is put there by mistake does nothing.
  - name: has-nebulas-labels
    expression: >-
      [
        object.?metadata.?labels,
        object.?spec.?template.?metadata.?labels,
        object.?spec.?jobTemplate.?spec.?template.?metadata.?labels,
        object.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels,
        object.?spec.?pytorchReplicaSpecs.?Master.?template.?metadata.?labels,
        object.?spec.?pytorchReplicaSpecs.?Worker.?template.?metadata.?labels
      ].exists(labels, labels[?'nebula.inftyai.com/enabled'].hasValue() || labels[?'nebula.inftyai.com/nodepool'].hasValue())
  - name: spec-has-changed
    expression: oldObject == null || object.spec != oldObject.spec
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, nebula-system]}
  clientConfig:
    service: {namespace: nebula-system, name: nebula-admission, path: /warn-workload, port: 443}
