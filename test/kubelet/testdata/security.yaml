# The securityContext, and the image's user.
- name: the image's user by name
  sample: true
  spec:
    containers: [{name: main, image: user, command: [sh, -c, 'id; echo $HOME; echo mine >/dev/stdout; touch /etc/file 2>/dev/null || echo refused']}]
  want: ["uid=1000(app) gid=1000(app) groups=44(video),1000(app)\n/home/app\nmine\nrefused"]
- name: the image's user by a number that it does not list
  spec:
    securityContext: {runAsNonRoot: true}
    containers: [{name: main, image: number, command: [sh, -c, 'id; echo $HOME']}]
  want: ["uid=1234 gid=0(root) groups=0(root)\n/own"]
- name: users and groups
  sample: true
  spec:
    securityContext: {runAsUser: 1000, supplementalGroups: [4000]}
    containers:
    - {name: pods, command: [id]}
    - {name: own, command: [sh, -c, 'id; echo $HOME'], securityContext: {runAsUser: 2000, runAsGroup: 3000}}
    - {name: root, command: [id], securityContext: {runAsUser: 0}}
  want: ["uid=1000(app) gid=1000(app) groups=44(video),1000(app),4000", "uid=2000 gid=3000 groups=3000,4000\n/\n", "uid=0(root) gid=0(root) groups=0(root),4000"]
- name: runAsGroup with the image's user
  spec:
    containers: [{name: main, image: number, command: [id], securityContext: {runAsGroup: 3000}}]
  want: ["uid=1234 gid=3000"]
- name: fsGroup owns the volumes
  sample: true
  objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: "hush\n"}}
  spec:
    securityContext: {runAsUser: 2000, runAsGroup: 2000, fsGroup: 5000}
    volumes: [{name: work, emptyDir: {}}, {name: keys, secret: {secretName: keys, defaultMode: 0400}}]
    containers:
    - name: main
      command: [sh, -c, 'id -G; touch /work/file; cat /keys/token; stat -L -c "%a %u:%g" /work /work/file /keys/token']
      volumeMounts: [{name: work, mountPath: /work}, {name: keys, mountPath: /keys}]
  want: ["2000 5000\nhush\n2777 0:5000\n644 2000:5000\n440 0:5000"]
- name: without fsGroup a private Secret is root's
  objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: hush}}
  spec:
    securityContext: {runAsUser: 2000}
    volumes: [{name: keys, secret: {secretName: keys, defaultMode: 0400}}]
    containers: [{name: main, command: [cat, /keys/token], volumeMounts: [{name: keys, mountPath: /keys}]}]
  want: ["main: Error 1", "Permission denied"]
- name: capabilities
  sample: true
  spec:
    containers:
    - {name: default, command: &caps [sh, -c, 'grep -E "^Cap(Eff|Bnd)" /proc/self/status; touch /tmp/$$$$; chown 7 /tmp/$$$$ 2>/dev/null || echo no chown']}
    - {name: none, command: *caps, securityContext: {capabilities: {drop: [ALL]}}}
    - {name: one, command: *caps, securityContext: {capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}}
    - {name: most, command: *caps, securityContext: {capabilities: {drop: [CHOWN]}}}
  want: ["CapEff:\t00000000a80425fb", "CapEff:\t0000000000000000\nCapBnd:\t0000000000000000\nno chown", "CapEff:\t0000000000000400", "CapEff:\t00000000a80425fa"]
  differs:
  - {at: [runsc, modal], kubelet: a80425f, agent: a80405f, doc: "gives no `NET_RAW`"}
- name: a capability that no cloud gives
  spec:
    containers: [{name: main, command: [grep, ^CapEff, /proc/self/status], securityContext: {capabilities: {add: [IPC_LOCK]}}}]
  differs:
  - {kubelet: a80465fb, agent: a80425fb, doc: "`capabilities.add`", warning: "capabilities.add: IPC_LOCK"}
  - {at: [runsc, modal], kubelet: a80425f, agent: a80405f, doc: "gives no `NET_RAW`"}
- name: allowPrivilegeEscalation
  spec:
    securityContext: {runAsUser: 1000}
    containers:
    - {name: allowed, image: setuid, command: &escalate [podtool, euid]}
    - {name: forbidden, image: setuid, command: *escalate, securityContext: {allowPrivilegeEscalation: false}}
  want: ["log of allowed:\neuid 0", "log of forbidden:\neuid 1000"]
  differs:
  - {at: [runsc, modal], kubelet: "euid 0", agent: "euid 1000", doc: "ignores the setuid bit"}
- name: a restricted Pod runs
  sample: true
  spec:
    securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
    containers:
    - name: main
      command: [sh, -c, 'id -u; touch /tmp/file 2>/dev/null && echo written || echo refused']
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true}
  want: ["phase Succeeded", "1000"]
  differs:
  - {kubelet: refused, agent: written, doc: "`readOnlyRootFilesystem`", warning: "securityContext.seccompProfile, securityContext.readOnlyRootFilesystem"}
