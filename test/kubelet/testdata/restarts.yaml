# Restart policies, and the end of a Pod.
- name: OnFailure restarts in place and keeps its emptyDir
  sample: true
  spec:
    restartPolicy: OnFailure
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - name: main
      command: [sh, -c, 'if mkdir /work/ran 2>/dev/null; then echo first; exit 9; fi; echo second; exec sleep inf']
      volumeMounts: &work [{name: work, mountPath: /work}]
  until: "main: running, restarts 1"
  want: ["last Error 9", "log of main:\nsecond", "previous log of main:\nfirst"]
- name: OnFailure ends once the command succeeds
  spec:
    restartPolicy: OnFailure
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - {name: main, command: [sh, -c, 'echo run >>/work/runs; cat /work/runs; test $(wc -l </work/runs) = 2'], volumeMounts: *work}
  want: ["phase Succeeded", "restarts 1"]
- name: OnFailure does not run a container again that has succeeded
  spec:
    restartPolicy: OnFailure
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - {name: done, command: [echo, once]}
    - {name: flaky, command: [sh, -c, 'mkdir /work/ran 2>/dev/null && exit 1; exec sleep inf'], volumeMounts: *work}
  until: "flaky: running, restarts 1"
  want: ["done: Completed 0, restarts 0"]
- name: Always restarts a command that succeeds
  spec:
    restartPolicy: Always
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - {name: main, command: [sh, -c, 'mkdir /work/ran 2>/dev/null || exec sleep inf'], volumeMounts: *work}
  until: "main: running, restarts 1"
  want: ["last Completed 0", "Ready=True"]
- name: a crash loop backs off
  spec:
    restartPolicy: Always
    containers: [{name: main, command: [sh, -c, 'echo crash; exit 1']}]
  until: "main: waiting CrashLoopBackOff, restarts 2"
  event: BackOff
  want: ["phase Running", "last Error 1", "log of main:\ncrash"]
- name: an init container is tried again
  spec:
    restartPolicy: Always
    volumes: [{name: work, emptyDir: {}}]
    initContainers:
    - {name: init, command: [sh, -c, '! mkdir /work/ran 2>/dev/null'], volumeMounts: *work}
    containers: [{name: main, command: [sleep, inf]}]
  until: "main: running"
  want: ["init: Completed 0, restarts 1"]
- name: what a container leaves running is gone before its restart
  sample: true
  spec:
    restartPolicy: OnFailure
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - name: main
      command: [sh, -c, 'if mkdir /work/ran 2>/dev/null; then (setsid sleep 4242 &); sleep 0.5; exit 1; fi; echo "left: $(ps | grep -c "sleep 424[2]$")"; exec sleep inf']
      volumeMounts: *work
  until: "main: running, restarts 1"
  want: ["left: 0"]
- name: a deletion runs preStop and then sends SIGTERM
  sample: true
  spec:
    restartPolicy: Always
    containers:
    - name: main
      command: [sh, -c, 'trap "cat /tmp/hook; echo term; exit 0" TERM; echo up; while :; do sleep 0.1; done']
      lifecycle: {preStop: {exec: {command: [sh, -c, 'sleep 1; echo hook >/tmp/hook']}}}
  then: [delete pod main --wait=false]
  want: ["phase Succeeded", "up\nhook\nterm\n"]
- name: a command that ignores SIGTERM is killed after the grace period
  sample: true
  spec:
    terminationGracePeriodSeconds: 3
    containers:
    - {name: main, command: [sh, -c, 'trap "echo ignored" TERM; echo up; while :; do sleep 0.1; done']}
  then: [delete pod main --wait=false]
  want: ["phase Failed", "main: Error 137", "up\nignored\n"]
- name: a preStop hook that outlasts the grace period still leaves time for SIGTERM
  spec:
    terminationGracePeriodSeconds: 2
    containers:
    - name: main
      command: [sh, -c, 'trap "echo term; exit 6" TERM; echo up; while :; do sleep 0.1; done']
      lifecycle: {preStop: {exec: {command: [sleep, inf]}}}
  then: [delete pod main --wait=false]
  want: ["main: Error 6", "term"]
- name: a preStop hook that sleeps
  spec:
    containers:
    - name: main
      command: [sh, -c, 'trap "echo term; exit 0" TERM; echo up; while :; do sleep 0.1; done']
      lifecycle: {preStop: {sleep: {seconds: 1}}}
  then: [delete pod main --wait=false]
  want: ["phase Succeeded", "term"]
- name: a preStop hook over HTTP
  spec:
    containers:
    - name: main
      ports: [{name: http, containerPort: 8080}]
      command: [sh, -c, 'trap "grep -c url:/drain /tmp/log; exit 0" TERM; httpd -f -vv -p 8080 -h /srv 2>/tmp/log & sleep 1; echo up; while :; do sleep 0.1; done']
      lifecycle: {preStop: {httpGet: {port: http, path: /drain}}}
  then: [delete pod main --wait=false]
  want: ["up\n1\n"]
- name: the image's stop signal
  spec:
    containers:
    - {name: main, image: number, command: [sh, -c, 'trap "echo usr1; exit 0" USR1; echo up; while :; do sleep 0.1; done']}
  then: [delete pod main --wait=false]
  want: ["phase Succeeded", "usr1"]
- name: at a deletion a sidecar outlives the others
  spec:
    volumes: [{name: work, emptyDir: {}}]
    initContainers:
    - {name: sidecar, restartPolicy: Always, volumeMounts: *work,
       command: [sh, -c, 'trap "touch /work/sidecar-ended; exit 0" TERM; while :; do sleep 0.1; done']}
    containers:
    - name: main
      command: [sh, -c, 'trap "sleep 2; ls /work; echo alone; exit 0" TERM; echo up; while :; do sleep 0.1; done']
      volumeMounts: *work
  then: [delete pod main --wait=false]
  want: ["up\nalone\n", "sidecar: Completed 0"]
- name: a command with no handler ends at SIGTERM
  spec:
    terminationGracePeriodSeconds: 3
    containers: [{name: main, command: [sh, -c, 'echo up; exec sleep inf']}]
  then: [delete pod main --wait=false]
  differs:
  - {kubelet: "Error 137", agent: "Error 143", doc: "is not process 1"}
