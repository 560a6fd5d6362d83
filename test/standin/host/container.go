package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/nebula-gitops/nebula/agent/batch"
	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/internal/container"
)

// initPath is where a container has its cloud's init.
const initPath = "/sbin/cloud-init"

// ErrNoCommand means that the image lacks the container's command.
var ErrNoCommand = errors.New("no such file or directory")

// realContainer drives a container under a runtime.
type realContainer struct {
	*container.Network
	runtime container.Runtime
	id      string
	// dir has the bundle and the runtime's state.
	dir string
	// ways are the listeners inside the container that lead to the Internet.
	ways []net.Listener
	// over is closed by cleanUp.
	over chan struct{}
}

// asContainer unpacks the image afresh, so a restart wipes all but the binds.
func (e *Engine) asContainer(spec Spec) (*exec.Cmd, driver, error) {
	network, err := container.NewNetwork(e.Runtime, spec.HasAgent)
	if err != nil {
		return nil, nil, err
	}
	id := strings.ToLower(rand.Text())
	c := &realContainer{Network: network, runtime: e.Runtime, id: id, dir: filepath.Join(spec.Dir, id), over: make(chan struct{})}

	if err := errors.Join(c.writeBundle(spec, e.Init), c.openWays(e.Internet)); err != nil {
		c.cleanUp()
		return nil, nil, err
	}
	cmd := c.command("run", "--bundle", c.dir, id)
	if network.Tunnel != nil {
		cmd.Stdin = network.Tunnel
	}
	return cmd, c, nil
}

func (c *realContainer) writeBundle(spec Spec, init string) error {
	root := filepath.Join(c.dir, container.RootDir)
	image, err := container.Pull(context.Background(), spec.Image, authn.Anonymous, root)
	if err != nil {
		return err
	}
	isBound := slices.ContainsFunc(spec.Binds, func(bind container.Bind) bool { return bind.Target == spec.Args[0] })
	if _, err := os.Lstat(root + spec.Args[0]); err != nil && filepath.IsAbs(spec.Args[0]) && !isBound {
		return ErrNoCommand
	}

	bundle := spec.Spec
	bundle.Hostname = cmp.Or(spec.Hostname, c.id)
	bundle.Env = slices.Concat(image.Env, spec.Env)
	bundle.Binds = append(slices.Concat(spec.Binds, spec.Volumes), container.Bind{Source: init, Target: initPath, ReadOnly: true})
	bundle.Args = []string{
		initPath, "init",
		"--user", cmp.Or(spec.User, image.User),
		"--home", protocol.Getenv(bundle.Env, "HOME"),
		"--dir", cmp.Or(spec.WorkingDir, image.WorkingDir, "/"),
	}
	if c.Tunnel != nil {
		bundle.Args = append(bundle.Args, container.TunnelFlag)
	}
	bundle.Args = slices.Concat(bundle.Args, []string{"--"}, spec.Args)
	return container.WriteBundle(c.dir, bundle, c.Network)
}

// openWays makes each of the host's addresses answer inside the container too.
func (c *realContainer) openWays(addresses []string) error {
	for _, address := range addresses {
		var listener net.Listener
		err := c.Inside(func() (err error) {
			listener, err = net.Listen("tcp4", address) //nolint:noctx // It lasts as long as its container.
			return err
		})
		if err != nil {
			return err
		}
		c.ways = append(c.ways, listener)
		go leadOut(listener, address)
	}
	return nil
}

func leadOut(listener net.Listener, address string) {
	for {
		inside, err := listener.Accept()
		if err != nil {
			return
		}
		outside, err := net.Dial("tcp", address) //nolint:noctx // A dial on loopback does not wait.
		if err != nil {
			_ = inside.Close()
			continue
		}
		batch.Join(inside, outside)
	}
}

func (c *realContainer) command(args ...string) *exec.Cmd {
	line := c.runtime.CommandLine(filepath.Join(c.dir, "state"), args...)
	return exec.Command(line[0], line[1:]...) //nolint:noctx // Its stand-in ends it.
}

// signal tries again and again, as the runtime may not have made the container yet.
func (c *realContainer) signal(sent syscall.Signal) {
	go func() {
		for sent != 0 && c.command("kill", c.id, strconv.Itoa(int(sent))).Run() != nil {
			select {
			case <-c.over:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
}

func (c *realContainer) cleanUp() {
	close(c.over)
	_ = c.command("delete", "--force", c.id).Run()
	for _, listener := range c.ways {
		_ = listener.Close()
	}
	c.Close()
	_ = os.RemoveAll(c.dir)
}
