apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- ../../api/v1alpha1/crds
- manager-rbac.yaml
- agent-keys.yaml
- manager.yaml
- admission.yaml
- webhook.yaml
- guard.yaml
- people.yaml
- storageclass.yaml
labels:
- pairs:
    app.kubernetes.io/part-of: nebula
