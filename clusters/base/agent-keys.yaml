# The manager fills this empty Secret in, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  namespace: nebula-system
  name: nebula-agent-keys
  annotations:
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
