# Pods that have one PVC in turn, as the volume data. Each must print the same on the kubelet, with a local PersistentVolume.
- name: a mount that outlives its Pod, and root's files for an fsGroup
  sample: true
  pods:
  - spec:
      initContainers:
      - {name: fill, command: [cp, /srv/index.html, /data/], volumeMounts: &data [{name: data, mountPath: /data}]}
      containers:
      - name: main
        volumeMounts: *data
        command:
        - sh
        - -c
        - |
          cat /data/index.html
          stat -c %F /data
          grep -c ' /data ' /proc/self/mountinfo
          rm -rf /data 2>/dev/null || echo cannot remove
          mkdir /data 2>/dev/null || echo cannot make
          umask 077
          mkdir /data/run
          echo step 1 >/data/run/checkpoint
    prints: |
      hello
      directory
      1
      cannot remove
      cannot make
  - spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 2000}
      containers:
      - name: main
        volumeMounts: *data
        workingDir: /data
        command:
        - sh
        - -ec
        - |
          echo step 2 >>run/checkpoint
          cat run/checkpoint
          touch new
          stat -c '%n %a %u:%g' run run/checkpoint new
    prints: |
      step 1
      step 2
      run 2770 0:2000
      run/checkpoint 660 0:2000
      new 644 1000:2000

- name: OnRootMismatch leaves a volume alone once its root is right
  pods:
  - spec:
      securityContext: {fsGroup: 2000, fsGroupChangePolicy: OnRootMismatch}
      containers:
      - name: main
        volumeMounts: *data
        command: [sh, -ec, 'stat -c %g /data; umask 077; echo private >/data/file; chgrp 0 /data/file']
    prints: "2000\n"
  - spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 2000, fsGroupChangePolicy: OnRootMismatch}
      containers: &look
      - name: main
        volumeMounts: *data
        command: [sh, -c, 'stat -c "%a %g" /data/file; cat /data/file 2>/dev/null || echo cannot read']
    prints: "600 0\ncannot read\n"
  - spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 2000, fsGroupChangePolicy: Always}
      containers: *look
    prints: "660 2000\nprivate\n"

- name: subPathExpr, and then a subPath that is read-only
  sample: true
  notOn: [runpod]
  pods:
  - spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 2000}
      containers:
      - name: main
        env: [{name: TEAM, valueFrom: {fieldRef: {fieldPath: "metadata.labels['team']"}}}]
        volumeMounts: [{name: data, mountPath: /out, subPathExpr: runs/$(TEAM)}]
        command: [sh, -ec, 'ls -A /out | wc -l; echo weights >/out/model']
    prints: "0\n"
  - spec:
      containers:
      - name: main
        volumeMounts: [{name: data, mountPath: /runs, subPath: runs, readOnly: true}]
        command:
        - sh
        - -c
        - |
          touch /runs/new 2>&1
          (echo lost >/runs/vision/model) 2>/dev/null || echo cannot write
          rm -f /runs/vision/model 2>/dev/null || echo cannot remove
          find /runs
          cat /runs/vision/model
    prints: |
      touch: /runs/new: Read-only file system
      cannot write
      cannot remove
      /runs
      /runs/vision
      /runs/vision/model
      weights

- name: one PVC at several paths, one of which hides the image's files
  notOn: [modal, runpod]
  pods:
  - spec:
      containers:
      - name: main
        volumeMounts:
        - {name: data, mountPath: /whole, readOnly: true}
        - {name: data, mountPath: /etc/app, subPath: config}
        command: [sh, -c, 'echo own >/etc/app/own.conf; ls /etc/app; cat /whole/config/own.conf; touch /whole/config/new 2>&1; true']
    prints: |
      own.conf
      own
      touch: /whole/config/new: Read-only file system
