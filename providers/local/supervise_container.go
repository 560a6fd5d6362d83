package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/reap"
	"github.com/nebula-gitops/nebula/internal/container"
)

// launchPatience is how long Launch waits for a container. One that is up by then costs the manager no poll.
const launchPatience = 3 * time.Second

// runContainer pulls the image and runs it. It returns when nothing of the container is left.
func (s *supervisor) runContainer(ctx context.Context) error {
	c := s.main.Container
	defer s.clock.AfterFunc(launchPatience, s.release).Stop()
	defer os.RemoveAll(s.folder.path(bundleDir))
	network, err := container.NewNetwork(c.Runtime, c.Launch != nil)
	if err != nil {
		return err
	}
	defer network.Close()

	if c.Launch != nil {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(c.Address, "0"))
		if err != nil {
			return err
		}
		defer listener.Close()
		go publish(listener, network)
		s.instance.Agent.Address = listener.Addr().String()
	}

	s.instance.Starting = true
	if err := s.recordStart(); err != nil {
		return err
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	s.obeyStops(func() {
		if c.command(ctx, s.folder, "kill", s.folder.containerID(), "TERM").Run() != nil {
			// There is no container yet.
			kill()
		}
	}, kill)

	image, err := container.Pull(ctx, c.Image, c.Registry.Authenticator(), s.folder.path(rootDir))
	if err != nil {
		return fmt.Errorf("cannot pull the image: %w", err)
	}
	if err := container.WriteBundle(s.folder.path(bundleDir), specOf(s.folder, s.main, image, network), network); err != nil {
		return err
	}
	s.instance.Starting = false
	s.instance.ContainerStartedAt = s.clock.Now()
	if err := s.save(); err != nil {
		s.instance.Starting = true
		return err
	}
	return s.runBundle(ctx, network)
}

func (s *supervisor) runBundle(ctx context.Context, network *container.Network) error {
	c := s.main.Container
	id := s.folder.containerID()
	guard, err := newGuard(c.commandLine(s.folder, "delete", "--force", id))
	if err != nil {
		return err
	}
	pidFile := s.folder.path(bundleDir + "/pid")
	cmd := c.command(ctx, s.folder, "run", "--bundle", s.folder.path(bundleDir), "--pid-file", pidFile, id)
	if network.Tunnel != nil {
		cmd.Stdin = network.Tunnel
	}
	awaitConsole, err := s.connectOutput(cmd)
	if err == nil {
		err = cmd.Run()
	}
	// runsc would wait five seconds for a killed sandbox that has not been reaped.
	reap.KillChildren(guard.leader.Process.Pid)
	guard.kill()
	reap.KillChildren()
	awaitConsole()
	if cmd.ProcessState == nil {
		return err
	}

	code := exitCode(cmd.ProcessState)
	firstLine := s.firstLine()
	cause, failed := bytes.CutPrefix(firstLine, []byte(protocol.StartErrorMark))
	if failed && code == protocol.StartErrorCode {
		return errors.New(string(cause))
	}
	if _, err := os.Stat(pidFile); err != nil && ctx.Err() == nil {
		return fmt.Errorf("the container was not created: %s", firstLine)
	}
	s.recordExit(ctx, code)
	return nil
}

// connectOutput sends a container's output to the log. An agent's is read on the way, until the returned function has returned.
func (s *supervisor) connectOutput(cmd *exec.Cmd) (await func(), err error) {
	if s.main.Container.Launch == nil {
		cmd.Stdout = s.output
		cmd.Stderr = s.output
		s.release()
		return func() {}, nil
	}
	console, writer, err := os.Pipe()
	if err != nil {
		return func() {}, err
	}
	cmd.Stdout = writer
	cmd.Stderr = writer
	var reading sync.WaitGroup
	reading.Go(func() { keepConsole(s.folder, console, s.takeNotice) })
	return func() {
		_ = writer.Close()
		reading.Wait()
	}, nil
}

func (s *supervisor) takeNotice(line []byte) {
	if s.instance.Agent.Read(line) {
		// If this fails, the record gets the notice with the next one, or at the end.
		_ = s.save()
		s.release()
	}
}

func (s *supervisor) firstLine() []byte {
	const limit = 1 << 10
	log, err := os.Open(s.folder.path(logFile))
	if err != nil {
		return nil
	}
	defer log.Close()
	start, _ := io.ReadAll(io.LimitReader(log, limit))
	line, _, _ := bytes.Cut(start, []byte("\n"))
	return line
}
