package ec2

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// daemon is one machine's Docker, which has one container. The program docker is its client.
type daemon struct {
	engine *host.Engine
	dir    string

	mu        sync.Mutex
	container *host.Container
	// off means that the machine has been turned off.
	off   bool
	lines []logLine
	// ended means that no more lines will come. Changed is closed and replaced with each line, and then.
	ended   bool
	changed chan struct{}
}

// logLine is a line of the stream 1 or 2.
type logLine struct {
	stream int
	at     time.Time
	text   string
}

func (d *daemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch r.PathValue("verb") {
	case "inspect":
		config, inspectErr := d.engine.Inspect(r.FormValue("image"))
		err = errors.Join(inspectErr, json.NewEncoder(w).Encode(config))
	case "start":
		err = d.start()
	case "logs":
		d.sendLogs(w, r, strings.Fields(r.FormValue("args")))
	case "running":
		fmt.Fprintln(w, d.running().Signal(0))
	case "wait":
		fmt.Fprintln(w, d.running().Wait())
	case "kill":
		if !d.running().Signal(syscall.SIGTERM) {
			err = errors.New("the container is not running")
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

// running is nil before the start.
func (d *daemon) running() *host.Container {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.container
}

func (d *daemon) start() error {
	created, _ := os.ReadFile(filepath.Join(d.dir, "create"))
	spec, err := d.parseCreate(strings.Split(strings.TrimSuffix(string(created), "\x00"), "\x00"))
	if err != nil {
		return err
	}
	stdout := &lineWriter{daemon: d, stream: 1}
	stderr := &lineWriter{daemon: d, stream: 2}
	spec.Stdout = stdout
	spec.Stderr = stderr

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.off || d.container != nil {
		return errors.New("the container cannot be started now")
	}
	started, err := d.engine.Start(spec)
	if err != nil {
		return err
	}
	d.container = started
	go func() {
		started.Wait()
		stdout.flush()
		stderr.flush()
		d.add(nil)
	}()
	return os.WriteFile(filepath.Join(d.dir, "ran"), []byte("yes\n"), 0o600)
}

// parseCreate takes the arguments of docker create.
func (d *daemon) parseCreate(args []string) (host.Spec, error) {
	end := slices.Index(args, "--")
	spec := host.Spec{Image: args[end+1], Dir: d.dir}
	image, err := d.engine.Inspect(spec.Image)
	if err != nil {
		return spec, err
	}

	for _, option := range args[:end] {
		name, value, _ := strings.Cut(option, "=")
		switch name {
		case "--env":
			spec.Env = append(spec.Env, value)
		case "--entrypoint":
			image.Entrypoint = []string{value}
			image.Cmd = nil
		case "--workdir":
			spec.WorkingDir = value
		case "--user":
			spec.User = value
		case "--hostname":
			spec.Hostname = value
		case "--shm-size":
			spec.SharedMemoryBytes, _ = strconv.ParseInt(value, 10, 64)
		case "--memory":
			spec.MemoryBytes, _ = strconv.ParseInt(value, 10, 64)
		case "--volume":
			parts := strings.Split(value, ":")
			spec.Binds = append(spec.Binds, container.Bind{Source: parts[0], Target: parts[1], ReadOnly: slices.Contains(parts[2:], "ro")})
		case "--mount":
			bind, err := parseMount(value)
			if err != nil {
				return spec, err
			}
			spec.Volumes = append(spec.Volumes, bind)
		case "--publish":
			spec.HasAgent = spec.HasAgent || value == fmt.Sprintf("%d:%[1]d", protocol.Port)
		case "--name", "--log-driver", "--gpus", "--cpu-quota":
		default:
			return spec, fmt.Errorf("unknown flag: %s", name)
		}
	}

	if command := args[end+2:]; len(command) > 0 {
		image.Cmd = command
	}
	spec.Args = slices.Concat(image.Entrypoint, image.Cmd)
	return spec, nil
}

// parseMount takes the value of a --mount, which is a line of CSV. As in Docker, the source must exist.
func parseMount(value string) (container.Bind, error) {
	var bind container.Bind
	fields, err := csv.NewReader(strings.NewReader(value)).Read()
	if err != nil {
		return bind, err
	}
	for _, field := range fields {
		key, text, _ := strings.Cut(field, "=")
		switch {
		case key == "source":
			bind.Source = text
		case key == "target":
			bind.Target = text
		case field == "readonly":
			bind.ReadOnly = true
		case field != "type=bind":
			return bind, fmt.Errorf("invalid field %q in --mount", field)
		}
	}
	bind.Source, err = filepath.EvalSymlinks(bind.Source)
	return bind, err
}

// turnOff returns once nothing runs.
func (d *daemon) turnOff() {
	d.mu.Lock()
	d.off = true
	started := d.container
	d.mu.Unlock()

	if started != nil {
		started.Kill()
		started.Wait()
	}
}

// add takes a line, or nil for the end.
func (d *daemon) add(line *logLine) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if line != nil {
		d.lines = append(d.lines, *line)
	}
	d.ended = line == nil
	close(d.changed)
	d.changed = make(chan struct{})
}

// sendLogs takes the arguments of docker logs.
func (d *daemon) sendLogs(w http.ResponseWriter, r *http.Request, args []string) {
	sent := 0
	for {
		d.mu.Lock()
		if at := slices.Index(args, "--tail"); at >= 0 {
			tail, _ := strconv.Atoi(args[at+1])
			sent = max(len(d.lines)-tail, 0)
		}
		lines := d.lines[sent:]
		ended := d.ended
		changed := d.changed
		d.mu.Unlock()

		for _, line := range lines {
			line.print(w, slices.Contains(args, "--timestamps"))
		}
		sent += len(lines)
		if ended || !slices.Contains(args, "--follow") {
			return
		}

		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

func (l logLine) print(w io.Writer, stamped bool) {
	if stamped {
		fmt.Fprintf(w, "%d%s %s\n", l.stream, l.at.UTC().Format("2006-01-02T15:04:05.000000000Z"), l.text)
		return
	}
	fmt.Fprintf(w, "%d%s\n", l.stream, l.text)
}

// lineWriter adds what one stream gets to the log.
type lineWriter struct {
	daemon  *daemon
	stream  int
	partial []byte
}

func (l *lineWriter) Write(text []byte) (int, error) {
	l.partial = append(l.partial, text...)
	for {
		line, rest, complete := bytes.Cut(l.partial, []byte("\n"))
		if !complete {
			return len(text), nil
		}
		l.daemon.add(&logLine{stream: l.stream, at: time.Now(), text: string(line)})
		l.partial = rest
	}
}

func (l *lineWriter) flush() {
	if len(l.partial) > 0 {
		_, _ = l.Write([]byte("\n"))
	}
}
