# This Ingress lets a forge's webhooks in. Patch the host, and add your class and certificate.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- ingress.yaml
