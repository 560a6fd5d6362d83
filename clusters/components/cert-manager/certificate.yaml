apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {namespace: nebula-system, name: nebula-self-signed}
spec:
  selfSigned: {}
---
# This CA outlasts each certificate, so the API server trusts a renewed one at once.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: nebula-system, name: nebula-admission-ca}
spec:
  isCA: true
  commonName: nebula-admission-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  secretName: nebula-admission-ca
  issuerRef: {name: nebula-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {namespace: nebula-system, name: nebula-admission}
spec:
  ca: {secretName: nebula-admission-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: nebula-system, name: nebula-admission}
spec:
  dnsNames: [nebula-admission.nebula-system.svc]
  secretName: nebula-admission-tls
  issuerRef: {name: nebula-admission}
