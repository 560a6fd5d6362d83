package process

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// After a command has exited, a daemon that it left may hold its output open. These bound the wait for the rest.
const (
	drainTime  = 200 * time.Millisecond
	drainBytes = 1 << 20
)

// Stdio says where a command's streams go. A terminal has all output on Stdout.
type Stdio struct {
	// Stdin asks for an input. Without it the command reads an end of file, unless it has a terminal.
	Stdin  bool
	Stdout io.Writer
	Stderr io.Writer
}

// streams are the pipes, or the terminal, between the agent and a command.
type streams struct {
	// theirs are the command's descriptors 0, 1 and 2.
	theirs   [3]*os.File
	stdin    io.WriteCloser
	terminal *os.File
	outputs  map[*os.File]io.Writer
	copying  sync.WaitGroup
}

// openStreams leaves the files that it opened before an error to their finalizers.
func openStreams(spec Spec, stdio Stdio) (*streams, error) {
	s := &streams{outputs: map[*os.File]io.Writer{}}
	if spec.Terminal {
		return s, s.openTerminal(stdio)
	}
	// The reaper reports a user who does not exist.
	who, _ := identify(spec.ImageUser, spec.Security)
	if who.Uid == 0 || os.Geteuid() != 0 {
		return s, s.openPipes(stdio)
	}

	// Only a pipe's owner can open /dev/stdout, and gVisor cannot give a pipe away. So a thread becomes the user, and makes them.
	opened := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine.
		runtime.LockOSThread()
		const unchanged = ^uintptr(0)
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(who.Uid), unchanged)
		err := s.openPipes(stdio)
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, 0, unchanged)
		opened <- err
	}()
	return s, <-opened
}

func (s *streams) openPipes(stdio Stdio) error {
	for i, to := range []io.Writer{stdio.Stdout, stdio.Stderr} {
		reader, writer, err := os.Pipe()
		if err != nil {
			return err
		}
		s.outputs[reader] = to
		s.theirs[1+i] = writer
	}
	var err error
	if stdio.Stdin {
		s.theirs[0], s.stdin, err = os.Pipe()
		return err
	}
	s.theirs[0], err = os.Open(os.DevNull)
	return err
}

func (s *streams) openTerminal(stdio Stdio) error {
	descriptor, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	s.terminal = os.NewFile(uintptr(descriptor), "terminal")
	s.outputs[s.terminal] = stdio.Stdout
	if stdio.Stdin {
		s.stdin = keyboard{s.terminal}
	}

	if err := unix.IoctlSetPointerInt(descriptor, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	number, err := unix.IoctlGetUint32(descriptor, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	theirs, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	s.theirs = [3]*os.File{theirs, theirs, theirs}
	return err
}

// keyboard is a terminal's input. To close it types Ctrl-D, as the terminal must stay open for the output.
type keyboard struct{ io.Writer }

func (k keyboard) Close() error {
	_, err := k.Write([]byte{'\x04'})
	return err
}

// handOver closes this process's copies of the command's ends, and starts to pass on its output.
func (s *streams) handOver(exited <-chan struct{}) {
	for _, file := range s.theirs {
		_ = file.Close()
	}
	for from, to := range s.outputs {
		s.copying.Go(func() { passOn(to, from, exited) })
	}
	if pipe, isPipe := s.stdin.(*os.File); isPipe {
		go func() {
			<-exited
			_ = pipe.Close()
		}()
	}
}

// passOn copies all that a command wrote before it exited. What nobody takes is dropped, so that no writer is killed by SIGPIPE.
func passOn(to io.Writer, from *os.File, exited <-chan struct{}) {
	woken := make(chan struct{})
	go func() {
		<-exited
		_ = from.SetReadDeadline(time.Now())
		close(woken)
	}()
	if _, err := io.Copy(to, struct{ io.Reader }{from}); errors.Is(err, os.ErrDeadlineExceeded) {
		<-woken
		_, _ = io.CopyN(to, &impatient{file: from, patience: drainTime}, drainBytes)
	}
	go func() {
		for {
			_ = from.SetReadDeadline(time.Time{})
			if _, err := io.Copy(io.Discard, from); !errors.Is(err, os.ErrDeadlineExceeded) {
				_ = from.Close()
				return
			}
		}
	}()
}

// impatient reads until it has waited for so long in all. The time that its caller takes does not count.
type impatient struct {
	file     *os.File
	patience time.Duration
}

func (i *impatient) Read(buffer []byte) (int, error) {
	began := time.Now()
	_ = i.file.SetReadDeadline(began.Add(i.patience))
	count, err := i.file.Read(buffer)
	i.patience -= time.Since(began)
	return count, err
}

// Resize sets the size of the command's terminal, if it has one.
func (p *Process) Resize(size protocol.Size) {
	raw, err := p.streams.terminal.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(descriptor uintptr) {
		_ = unix.IoctlSetWinsize(int(descriptor), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Width), Row: uint16(size.Height)})
	})
}

// HangUp closes the command's terminal, if it has one, as a dropped line would.
func (p *Process) HangUp() {
	_ = p.streams.terminal.Close()
}
