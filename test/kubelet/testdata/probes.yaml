# Probes and the postStart hook.
- name: an HTTP readiness probe on a named port
  sample: true
  spec:
    containers:
    - name: main
      command: [httpd, -f, -p, "8080", -h, /srv]
      ports: [{name: http, containerPort: 8080}]
      readinessProbe: {httpGet: {port: http, path: /index.html}, periodSeconds: 1}
  until: "ready true"
  want: ["Ready=True"]
- name: an HTTP readiness probe that gets 404
  spec:
    containers:
    - name: main
      command: [httpd, -f, -p, "8080", -h, /srv]
      readinessProbe: {httpGet: {port: 8080, path: /absent}, periodSeconds: 1}
  until: "main: running"
  event: "404"
  want: ["Ready=False ContainersNotReady", "ready false, started true"]
- name: an HTTPS probe with headers and a redirect
  spec:
    containers:
    - name: main
      image: servers
      command: [podtool, https, "8443"]
      readinessProbe:
        periodSeconds: 1
        timeoutSeconds: 10
        httpGet: {scheme: HTTPS, port: 8443, path: /old, httpHeaders: [{name: Host, value: model.invalid}, {name: X-Token, value: "yes"}]}
  until: "ready true"
- name: gRPC probes
  sample: true
  spec:
    containers:
    - {name: server, image: servers, command: [podtool, grpc, "9000"], readinessProbe: {grpc: {port: 9000}, periodSeconds: 1}}
    - {name: model, image: servers, command: [sleep, inf], readinessProbe: {grpc: {port: 9000, service: model}, periodSeconds: 1}}
    - {name: loading, image: servers, command: [sleep, inf], readinessProbe: {grpc: {port: 9000, service: loading}, periodSeconds: 1}}
    - {name: unknown, image: servers, command: [sleep, inf], readinessProbe: {grpc: {port: 9000, service: none}, periodSeconds: 1}}
  until: "model: running, restarts 0, ready true, started true\nserver: running, restarts 0, ready true"
  event: SERVING
  want: ["loading: running, restarts 0, ready false", "unknown: running, restarts 0, ready false"]
- name: TCP probes
  spec:
    containers:
    - {name: closed, command: [sleep, inf], readinessProbe: {tcpSocket: {port: 9001}, periodSeconds: 1}}
    - {name: open, command: [httpd, -f, -p, "9000"], ports: [{name: web, containerPort: 9000}], readinessProbe: {tcpSocket: {port: web}, periodSeconds: 1}}
  until: "open: running, restarts 0, ready true"
  want: ["closed: running, restarts 0, ready false"]
- name: readiness is lost again
  spec:
    containers:
    - name: main
      command: [sh, -c, 'touch /tmp/ok; echo up; exec sleep inf']
      readinessProbe: {exec: {command: [test, -f, /tmp/ok]}, periodSeconds: 1, failureThreshold: 2, timeoutSeconds: 10}
  then: [exec main -- rm /tmp/ok]
  until: "ready false"
  want: ["Ready=False ContainersNotReady", "restarts 0"]
- name: successThreshold counts only successes in a row
  spec:
    containers:
    - name: main
      command: [sh, -c, 'until test "$(cat /tmp/tries 2>/dev/null | wc -l)" -ge 5; do sleep 0.1; done; echo probed often; exec sleep inf']
      readinessProbe:
        exec: {command: [sh, -c, 'echo >>/tmp/tries; test $(expr $(wc -l </tmp/tries) % 2) = 0']}
        periodSeconds: 1
        successThreshold: 2
        timeoutSeconds: 10
  until: "main: running"
  want: ["probed often", "ready false"]
- name: a liveness probe restarts its container
  sample: true
  spec:
    restartPolicy: Always
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - name: main
      command: [sh, -c, 'trap "echo term; touch /work/ok; exit 3" TERM; touch /work/trapped; echo up; while :; do sleep 0.1; done']
      livenessProbe: {exec: {command: [sh, -c, 'test -f /work/ok || ! test -f /work/trapped']}, periodSeconds: 1, failureThreshold: 2, timeoutSeconds: 10}
      volumeMounts: &work [{name: work, mountPath: /work}]
  until: "main: running, restarts 1"
  event: Unhealthy
  want: ["last Error 3", "log of main:\nup\n\nprevious log of main:\nup\nterm"]
- name: a liveness probe that times out has a grace period of its own
  spec:
    restartPolicy: OnFailure
    terminationGracePeriodSeconds: 600
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - name: main
      command: [sh, -c, 'trap "" TERM; mkdir /work/ran 2>/dev/null || touch /work/ok; while :; do sleep 0.1; done']
      livenessProbe: {exec: {command: [sh, -c, 'test -f /work/ok || sleep inf']}, initialDelaySeconds: 3, periodSeconds: 1, timeoutSeconds: 3, terminationGracePeriodSeconds: 1}
      volumeMounts: *work
  until: "main: running, restarts 1"
  event: timed out
  want: ["last Error 137"]
- name: a startup probe holds the other probes back
  sample: true
  spec:
    containers:
    - name: main
      command: [sh, -c, 'sleep 3; touch /tmp/loaded; exec sleep inf']
      startupProbe: {exec: {command: [test, -f, /tmp/loaded]}, periodSeconds: 1, failureThreshold: 60, timeoutSeconds: 10}
      livenessProbe: {exec: {command: [test, -f, /tmp/loaded]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 30}
  until: "ready true"
  want: ["restarts 0, ready true, started true"]
- name: a container is not started until its startup probe passes
  spec:
    containers:
    - {name: main, command: [sleep, inf], startupProbe: {tcpSocket: {port: 9000}, periodSeconds: 1, failureThreshold: 600}}
  until: "main: running"
  event: Startup probe
  want: ["ready false, started false"]
- name: a startup probe that never passes ends its container
  spec:
    containers:
    - name: main
      command: [sh, -c, 'trap "exit 4" TERM; while :; do sleep 0.1; done']
      startupProbe: {tcpSocket: {port: 9000}, initialDelaySeconds: 2, periodSeconds: 1, failureThreshold: 2}
  want: ["phase Failed", "main: Error 4"]
- name: a probe has the container's user and variables
  spec:
    containers:
    - name: main
      command: [sleep, inf]
      workingDir: /srv
      env: [{name: MODE, value: fast}]
      securityContext: {runAsUser: 1000}
      readinessProbe: {exec: {command: [sh, -c, 'test "$MODE $(MODE) $PWD $(id -u)" = "fast fast /srv 1000"']}, periodSeconds: 1, timeoutSeconds: 10}
  until: "ready true"
- name: postStart ends before the next container starts
  sample: true
  spec:
    volumes: [{name: work, emptyDir: {}}]
    containers:
    - name: first
      command: [sh, -c, 'until test -f /work/second; do sleep 0.1; done']
      lifecycle: {postStart: {exec: {command: [sh, -c, 'sleep 1; echo hook >/work/hook']}}}
      volumeMounts: *work
    - {name: second, command: [sh, -c, 'cat /work/hook; touch /work/second'], volumeMounts: *work}
  want: ["phase Succeeded", "log of second:\nhook"]
- name: a read on a socket waits for the answer
  sample: true
  spec:
    containers:
    - {name: main, command: [sh, -c, 'httpd -p 8080 -h /srv; wget -q -O - http://127.0.0.1:8080/']}
  want: ["phase Succeeded", "log of main:\nhello"]
- name: a daemon that postStart leaves goes on
  spec:
    containers:
    - name: main
      command: [sh, -c, 'for pause in 2 0; do until wget -q -O /tmp/page http://127.0.0.1:8080/ 2>/dev/null; do sleep 0.1; done; cat /tmp/page; sleep $pause; done']
      lifecycle: {postStart: {exec: {command: [httpd, -p, "8080", -h, /srv]}}}
  want: ["hello\nhello"]
- name: a postStart hook that fails ends its container
  spec:
    containers:
    - name: main
      command: [sh, -c, 'trap "exit 8" TERM; touch /tmp/trapped; while :; do sleep 0.1; done']
      lifecycle: {postStart: {exec: {command: [sh, -c, 'until test -f /tmp/trapped; do sleep 0.1; done; exit 1']}}}
  event: FailedPostStartHook
  want: ["phase Failed", "main: Error 8"]
- name: a probe does not reach a server that listens only on loopback
  spec:
    containers:
    - {name: main, command: [httpd, -f, -p, "127.0.0.1:8080"], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}
  until: "running, restarts 0, ready false"
  event: connection refused
  want: ["Ready=False ContainersNotReady"]
