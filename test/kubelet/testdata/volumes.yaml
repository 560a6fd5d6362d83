# Volumes and their mounts.
- name: an emptyDir is a real folder that hides the image's files
  sample: true
  spec:
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - name: main
      command: [sh, -c, 'ls -A /etc/app | wc -l; stat -c "%F %a %u:%g" /etc/app; touch /etc/app/new; find /etc/app; cd /etc/app/.. && pwd -P']
      volumeMounts: [{name: work, mountPath: /etc/app}]
  want: ["0\ndirectory 777 0:0\n/etc/app\n/etc/app/new\n/etc\n"]
- name: an init container copies the image's files to the volume that will hide them
  sample: true
  spec:
    volumes: [{name: work, emptyDir: {}}]
    initContainers:
    - {name: copy, command: [cp, /etc/app/default.conf, /staging/], volumeMounts: [{name: work, mountPath: /staging}]}
    containers:
    - {name: main, command: [sh, -c, 'ls /etc/app; cat /etc/app/*; test -e /staging || echo no staging'], volumeMounts: [{name: work, mountPath: /etc/app}]}
  want: ["default.conf\nfrom the image\nno staging"]
- name: the image's files come back after an init container's mount
  spec:
    volumes: [{name: work, emptyDir: {}}]
    initContainers:
    - {name: hide, command: [sh, -c, 'ls /etc/app | wc -l; touch /etc/app/made'], volumeMounts: [{name: work, mountPath: /etc/app}]}
    containers:
    - {name: main, command: [ls, /etc/app/, /work/], volumeMounts: [{name: work, mountPath: /work}]}
  want: ["default.conf\nother.conf", "made"]
- name: one emptyDir at two paths and in parts
  spec:
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - name: main
      command: [sh, -c, 'echo a >/part/file; echo b >/named/file; cat /whole/sub/dir/file /again/main/file']
      env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      volumeMounts:
      - {name: work, mountPath: /whole}
      - {name: work, mountPath: /again}
      - {name: work, mountPath: /part, subPath: sub/dir}
      - {name: work, mountPath: /named, subPathExpr: $(POD)}
  want: ["a\nb\n"]
- name: an emptyDir at /tmp, and one behind a link of the image's
  spec:
    volumes: [{name: tmp, emptyDir: {}}, {name: site, emptyDir: {}}]
    initContainers:
    - {name: first, command: [touch, /tmp/kept], volumeMounts: [{name: tmp, mountPath: /tmp}]}
    containers:
    - name: main
      command: [sh, -c, 'touch /www/page; ls /srv; ls /tmp']
      volumeMounts: [{name: tmp, mountPath: /tmp}, {name: site, mountPath: /www}]
  want: ["page\nkept\n"]
- name: shared memory has its size
  sample: true
  spec:
    volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}]
    initContainers:
    - {name: first, command: [dd, if=/dev/zero, of=/dev/shm/tensor, bs=1M, count=80, status=none], volumeMounts: &shm [{name: shm, mountPath: /dev/shm}]}
    containers:
    - {name: main, command: [sh, -c, 'stat -c %s /dev/shm/tensor; stat -f -c %T /dev/shm'], volumeMounts: *shm}
  want: ["83886080\ntmpfs"]
- name: a ConfigMap and a Secret as files
  sample: true
  objects: &objects
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {app.conf: "mode=fast\n", run.sh: "#!/bin/sh\necho ran\n"}, binaryData: {blob: AP8=}}
  - {apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: "hush\n", other: x}}
  spec:
    volumes:
    - {name: settings, configMap: {name: settings, defaultMode: 0755}}
    - {name: keys, secret: {secretName: keys, items: [{key: token, path: deep/er/token, mode: 0400}]}}
    containers:
    - name: main
      command: [sh, -c, 'ls /etc/app; readlink /etc/app/app.conf; /etc/app/run.sh; od -An -tx1 /etc/app/blob; ls /keys; cat /keys/deep/er/token; stat -L -c "%a %u:%g" /keys/deep/er/token /etc/app/blob']
      volumeMounts: [{name: settings, mountPath: /etc/app}, {name: keys, mountPath: /keys}]
  want: ["app.conf\nblob\nrun.sh\n..data/app.conf\nran\n 00 ff\ndeep\nhush\n400 0:0\n755 0:0"]
- name: optional sources that are missing
  objects: *objects
  spec:
    volumes:
    - {name: absent, configMap: {name: absent, optional: true}}
    - {name: hidden, secret: {secretName: absent, optional: true}}
    - {name: partial, secret: {secretName: keys, optional: true, items: [{key: token, path: token}, {key: none, path: none}]}}
    containers:
    - name: main
      command: [ls, /absent, /hidden, /partial]
      volumeMounts: [{name: absent, mountPath: /absent}, {name: hidden, mountPath: /hidden}, {name: partial, mountPath: /partial}]
  want: ["/absent:\n\n/hidden:\n\n/partial:\ntoken\n"]
- name: a subPath replaces one file and leaves its neighbours
  sample: true
  objects: *objects
  spec:
    volumes:
    - {name: settings, configMap: {name: settings, items: [{key: app.conf, path: app.conf}, {key: run.sh, path: bin/run.sh}]}}
    containers:
    - name: main
      command: [sh, -c, 'cat /etc/app/*; stat -c "%F %a" /etc/app/default.conf /tools/run.sh']
      volumeMounts:
      - {name: settings, mountPath: /etc/app/default.conf, subPath: app.conf}
      - {name: settings, mountPath: /tools, subPath: bin}
  want: ["mode=fast\nalso from the image\nregular file 644\nregular file 644"]
- name: a volume within a volume
  objects: *objects
  spec:
    volumes: [{name: work, emptyDir: {}}, {name: keys, secret: {secretName: keys}}]
    initContainers:
    - {name: first, command: [cat, /work/keys/token], volumeMounts: [{name: keys, mountPath: /work/keys}]}
    containers:
    - name: main
      command: [sh, -c, 'touch /work/file; ls /work; cat /work/keys/token']
      volumeMounts: [{name: keys, mountPath: /work/keys}, {name: work, mountPath: /work}]
  want: ["file\nkeys\nhush"]
- name: the downward API and a projected volume
  sample: true
  objects: *objects
  spec:
    volumes:
    - name: pod
      downwardAPI:
        items:
        - {path: name, fieldRef: {fieldPath: metadata.name}}
        - {path: labels, fieldRef: {fieldPath: metadata.labels}}
        - {path: cpu, resourceFieldRef: {containerName: main, resource: requests.cpu, divisor: 1m}}
    - name: all
      projected:
        defaultMode: 0440
        sources:
        - secret: {name: keys, items: [{key: token, path: secret/token}]}
        - configMap: {name: settings}
        - downwardAPI: {items: [{path: team, mode: 0600, fieldRef: {fieldPath: "metadata.labels['team']"}}]}
    containers:
    - name: main
      command: [sh, -c, 'cat /pod/name /pod/cpu; echo; tail -n 1 /pod/labels; cd /all; stat -L -c "%n %a" secret/token app.conf team']
      resources: {requests: {cpu: 50m}}
      volumeMounts: [{name: pod, mountPath: /pod}, {name: all, mountPath: /all}]
  want: ["main50\nteam=\"vision\"secret/token 440\napp.conf 440\nteam 600"]
- name: edits arrive, but not in a subPath
  sample: true
  objects: *objects
  spec:
    volumes:
    - {name: settings, configMap: {name: settings}}
    - {name: keys, secret: {secretName: keys}}
    - {name: pod, downwardAPI: {items: [{path: team, fieldRef: {fieldPath: "metadata.labels['team']"}}]}}
    containers:
    - name: main
      command: [sh, -c, 'echo up; until grep -q slow /settings/app.conf && grep -q new /keys/token && grep -q audio /pod/team; do sleep 0.2; done; sleep 1; ls /settings; cat /fixed']
      volumeMounts:
      - {name: settings, mountPath: /settings}
      - {name: settings, mountPath: /fixed, subPath: app.conf}
      - {name: keys, mountPath: /keys}
      - {name: pod, mountPath: /pod}
  then:
  - patch configmap settings --patch={"data":{"app.conf":"slow","run.sh":null,"added":"1"}}
  - patch secret keys --patch={"stringData":{"token":"new"}}
  - label pod main team=audio --overwrite
  want: ["added\napp.conf\nblob\nmode=fast"]
- name: root can write to a read-only mount
  objects: *objects
  spec:
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - {name: main, command: [sh, -c, 'touch /work/file 2>/dev/null && echo written || echo refused'], volumeMounts: [{name: work, mountPath: /work, readOnly: true}]}
  differs:
  - {kubelet: refused, agent: written, doc: "`readOnly`", warning: "volumeMounts[/work].readOnly"}
- name: an emptyDir in memory is on disk
  spec:
    volumes: [{name: work, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]
    containers:
    - {name: main, command: [sh, -c, 'dd if=/dev/zero of=/work/file bs=1M count=2 2>/dev/null && echo fits || echo full'], volumeMounts: [{name: work, mountPath: /work}]}
  differs:
  - {kubelet: full, agent: fits, doc: "`sizeLimit` is not enforced", warning: "emptyDir.sizeLimit is not enforced"}
- name: there is no service account token
  spec:
    containers: [{name: main, command: [sh, -c, 'test -f /var/run/secrets/kubernetes.io/serviceaccount/token && echo present || echo absent']}]
  differs:
  - {kubelet: present, agent: absent, doc: "service account's token"}
