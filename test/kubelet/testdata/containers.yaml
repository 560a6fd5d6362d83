# Commands, variables, several containers, and their order.
- name: a command that succeeds
  sample: true
  spec:
    containers:
    - {name: main, command: [sh, -c, 'echo one; printf "no end"']}
  want: ["phase Succeeded", "main: Completed 0", "one\nno end"]
- name: a command that fails and writes to stderr
  spec:
    containers:
    - {name: main, command: [sh, -c, 'echo oops >/dev/stderr; exit 42']}
  want: ["phase Failed", "main: Error 42", "oops"]
- name: a command that does not exist
  sample: true
  spec:
    containers:
    - {name: main, command: [no-such-program]}
  want: ["phase Failed", "main: StartError 128"]
- name: a file that cannot be run
  spec:
    containers:
    - {name: main, command: [/etc/passwd]}
  want: ["main: StartError 128"]
- name: a line that is longer than a log record
  spec:
    containers:
    - {name: main, command: [sh, -c, 'yes x | head -n 50000 | tr -d "\n"; echo; echo end']}
  want: ["xxx\nend"]
- name: the image's entrypoint, arguments, folder and variables
  sample: true
  spec:
    containers:
    - {name: both, image: entrypoint}
    - {name: args, image: entrypoint, args: [own], env: [{name: COLOUR, value: red}]}
    - {name: command, image: entrypoint, command: [echo, alone], workingDir: /new/folder}
    - {name: folder, image: entrypoint, command: [pwd], workingDir: /new/folder}
  want: ["entrypoint in /srv/work as 0 with blue round: default args", "with red round: own", "alone\n", "/new/folder"]
- name: variables from every source
  sample: true
  objects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {MODE: fast, LEVEL: "3"}, binaryData: {BLOB: AAEC}}
  - {apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: hush}}
  spec:
    containers:
    - name: main
      command: [sh, -c, 'env | grep ^T_ | sort; echo "$1"; echo "$HOME $PATH"', sh, '$(T_MODE) $$(T_MODE) $(NONE)']
      resources: {requests: {cpu: 100m}, limits: {cpu: 1500m, memory: 128Mi}}
      envFrom:
      - {prefix: T_, configMapRef: {name: settings}}
      - {secretRef: {name: absent, optional: true}}
      env:
      - {name: T_LEVEL, value: 'over $(T_MODE)'}
      - {name: T_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      - {name: T_TEAM, valueFrom: {fieldRef: {fieldPath: "metadata.labels['team']"}}}
      - {name: T_CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      - {name: T_MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
      - {name: T_TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}
      - {name: T_ABSENT, valueFrom: {configMapKeyRef: {name: settings, key: none, optional: true}}}
  want: ["T_CPU=2\nT_LEVEL=over fast\nT_MEMORY=128\nT_MODE=fast\nT_NAME=main\nT_TEAM=vision\nT_TOKEN=hush\n", "fast $(T_MODE) $(NONE)", "/root /usr/local/sbin"]
- name: hostname and hostAliases
  sample: true
  spec:
    hostname: trainer
    hostAliases: [{ip: 192.0.2.7, hostnames: [store, store.example]}]
    containers:
    - {name: main, command: [sh, -c, 'hostname; echo $HOSTNAME; cat /etc/hostname; grep store /etc/hosts; grep -c trainer /etc/hosts']}
  want: ["trainer\ntrainer\ntrainer\n192.0.2.7\tstore\tstore.example\n1"]
  differs:
  - {at: [modal, runpod], kubelet: "trainer\ntrainer\ntrainer", agent: "cloud\ntrainer\ntrainer", doc: "the command `hostname` shows the cloud's name"}
- name: the default hostname and an empty input
  spec:
    containers:
    - {name: main, command: [sh, -c, 'hostname; cat; echo read it all; umask']}
  want: ["main\nread it all\n0022"]
  differs:
  - {at: [modal, runpod], kubelet: "main\nread", agent: "cloud\nread", doc: "the command `hostname` shows the cloud's name"}
- name: two containers that talk over loopback
  sample: true
  spec:
    containers:
    - {name: server, command: [sh, -c, 'echo hello | nc -l -p 9000']}
    - {name: client, command: [sh, -c, 'until nc localhost 9000 </dev/null 2>/dev/null | grep hello; do sleep 0.1; done']}
  want: ["phase Succeeded", "log of client:\nhello"]
- name: one of two containers fails and the other goes on
  spec:
    containers:
    - {name: first, command: [sh, -c, 'exit 3']}
    - {name: second, command: [sh, -c, 'sleep 2; echo finished']}
  want: ["phase Failed", "first: Error 3", "second: Completed 0", "finished"]
- name: a Pod with one container done runs on and is not ready
  spec:
    containers:
    - {name: first, command: ["true"]}
    - {name: second, command: [sleep, inf]}
  until: "first: Completed 0, restarts 0, ready false, started false\nsecond: running"
  want: ["phase Running", "Ready=False ContainersNotReady"]
- name: init containers run in order
  sample: true
  spec:
    volumes: [{name: work, emptyDir: {}}]
    initContainers:
    - {name: one, command: [sh, -c, 'sleep 0.5; echo one >>/work/order'], volumeMounts: &work [{name: work, mountPath: /work}]}
    - {name: two, command: [sh, -c, 'echo two >>/work/order; echo from two'], volumeMounts: *work}
    containers:
    - {name: main, command: [cat, /work/order], volumeMounts: *work}
  want: ["phase Succeeded", "one\ntwo\n", "log of two:\nfrom two"]
- name: an init container that fails ends a Never Pod
  sample: true
  spec:
    initContainers:
    - {name: one, command: [sh, -c, 'echo broken; exit 5']}
    - {name: two, command: ["true"]}
    containers:
    - {name: main, command: [echo, never]}
  want: ["phase Failed", "one: Error 5", "two: waiting PodInitializing", "main: waiting PodInitializing"]
- name: a Pod is pending while its init container runs
  spec:
    initContainers: [{name: slow, command: [sleep, inf]}]
    containers: [{name: main, command: ["true"]}]
  until: "slow: running"
  want: ["phase Pending", "Initialized=False ContainersNotInitialized"]
- name: a sidecar starts first and stops last
  sample: true
  spec:
    volumes: [{name: work, emptyDir: {}}]
    initContainers:
    - name: sidecar
      restartPolicy: Always
      command: [sh, -c, 'trap "cat /work/order; exit 7" TERM; sleep 1; echo sidecar >>/work/order; while :; do sleep 0.1; done']
      startupProbe: {exec: {command: [test, -f, /work/order]}, periodSeconds: 1, failureThreshold: 60, timeoutSeconds: 10}
      volumeMounts: *work
    - {name: init, command: [sh, -c, 'echo init >>/work/order'], volumeMounts: *work}
    containers:
    - {name: main, command: [sh, -c, 'echo main >>/work/order'], volumeMounts: *work}
  want: ["phase Succeeded", "sidecar: Error 7", "sidecar\ninit\nmain\n"]
- name: a sidecar restarts even in a Never Pod
  spec:
    volumes: [{name: work, emptyDir: {}}]
    initContainers:
    - {name: sidecar, restartPolicy: Always, volumeMounts: *work,
       command: [sh, -c, 'mkdir /work/ran 2>/dev/null || exec sleep inf; until test -f /work/main; do sleep 0.1; done']}
    containers:
    - {name: main, command: [sh, -c, 'touch /work/main; exec sleep inf'], volumeMounts: *work}
  until: "sidecar: running, restarts 1, ready true, started true, last Completed 0\nmain: running"
  want: ["Ready=True"]
- name: a sidecar that is not ready keeps the Pod from being ready
  spec:
    initContainers:
    - {name: sidecar, restartPolicy: Always, command: [sleep, inf], readinessProbe: {exec: {command: ["false"]}, periodSeconds: 1}}
    containers: [{name: main, command: [sleep, inf]}]
  until: "main: running"
  want: ["Initialized=True", "Ready=False ContainersNotReady"]
- name: termination messages
  sample: true
  spec:
    initContainers:
    - {name: default, command: [sh, -c, 'echo written >/dev/termination-log'], securityContext: {runAsUser: 1000}}
    containers:
    - {name: own, command: [sh, -c, 'printf mine >/tmp/why; exit 1'], terminationMessagePath: /tmp/why}
    - {name: log, command: [sh, -c, 'echo first; echo last; exit 2'], terminationMessagePolicy: FallbackToLogsOnError}
    - {name: fine, command: [echo, quiet], terminationMessagePolicy: FallbackToLogsOnError}
  want: ['default: Completed 0 "written\n"', 'own: Error 1 "mine"', 'log: Error 2 "first\nlast\n"', "fine: Completed 0,"]
- name: a long termination message keeps its end
  spec:
    containers: [{name: main, command: [sh, -c, 'seq 2000 >/dev/termination-log']}]
  want: ['1999\n2000\n"']
- name: a terminal
  spec:
    containers: [{name: main, tty: true, stdin: true, command: [sh, -c, 'test -t 0 && test -t 1 && printf "$TERM"']}]
  want: ["xterm"]
- name: activeDeadlineSeconds
  spec:
    # This counts from the start of the machine, and must leave the time for its boot.
    activeDeadlineSeconds: 45
    containers: [{name: main, command: [sh, -c, 'trap "echo told; exit 0" TERM; while :; do sleep 0.1; done']}]
  want: ["phase Failed DeadlineExceeded", "main: Completed 0", "told"]
- name: a container that takes more than its memory limit
  spec:
    containers:
    - {name: main, command: [dd, if=/dev/zero, of=/dev/null, bs=200M, count=1, status=none], resources: {limits: {memory: 32Mi}}}
  want: ["phase Failed"]
  differs:
  - {at: [runsc, modal, runpod], kubelet: "OOMKilled 137", agent: "Completed 0", doc: "apply no memory limit"}
  - {at: [runsc, modal, runpod], kubelet: "phase Failed", agent: "phase Succeeded", doc: "apply no memory limit"}
  - {at: [runsc, modal, runpod], kubelet: "PodFailed", agent: "PodCompleted", doc: "apply no memory limit"}
  - {at: [runsc, modal, runpod], kubelet: "Initialized=True", agent: "Initialized=True PodCompleted", doc: "apply no memory limit"}
- name: containers share their files
  spec:
    initContainers: [{name: first, command: [touch, /left-behind]}]
    containers: [{name: main, command: [sh, -c, 'test -f /left-behind && echo found || echo absent']}]
  differs:
  - {kubelet: absent, agent: found, doc: "share one filesystem", warning: "share one filesystem"}
