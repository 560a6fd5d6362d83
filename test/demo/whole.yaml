apiVersion: v1
kind: ConfigMap
metadata: {name: model}
data: {name: tiny-llm}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: weights}
spec:
  storageClassName: nebula
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: llm
  labels:
    nebula.inftyai.com/enabled: "true"
    nebula.inftyai.com/nodepool: serving
    nebula.inftyai.com/accelerator-type: h100
    team: language
spec:
  volumes:
  - {name: model, configMap: {name: model}}
  - {name: weights, persistentVolumeClaim: {claimName: weights}}
  initContainers:
  - name: download
    image: $IMAGE
    command: [sh, -c, 'echo "$(cat /model/name) is ready" > /weights/index.html']
    volumeMounts:
    - {name: model, mountPath: /model}
    - {name: weights, mountPath: /weights}
  - name: sidecar
    image: $IMAGE
    restartPolicy: Always
    command: [sh, -c, 'echo watching; exec sleep 86400']
  containers:
  - name: server
    image: $IMAGE
    command: [httpd, -f, -p, "8000", -h, /weights]
    ports: [{name: http, containerPort: 8000}]
    readinessProbe: {httpGet: {port: http}, periodSeconds: 1}
    volumeMounts: [{name: weights, mountPath: /weights}]
