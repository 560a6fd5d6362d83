# A PVC of this class becomes a volume of the cloud on which its first Pod is placed.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: nebula}
provisioner: nebula.inftyai.com/volume
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
