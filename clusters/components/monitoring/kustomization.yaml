# These objects are for the Prometheus operator and for Grafana's dashboard sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- servicemonitor.yaml
- rules.yaml
configMapGenerator:
- name: nebula-dashboard
  namespace: nebula-system
  files: [nebula.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {grafana_dashboard: "1"}
