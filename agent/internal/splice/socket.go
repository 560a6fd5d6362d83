package splice

import (
	"errors"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// frames are shared, so that an idle connection holds none.
var frames = sync.Pool{New: func() any { return new([frameSize]byte) }}

// socket is a TCP connection that never takes a reset for the end of the data.
type socket struct {
	*net.TCPConn
	raw syscall.RawConn

	// The kernel reports a reset to the first call only. If that is a write, a read would then see a clean end.
	// So a write keeps its error in broken, and has the lock until it has.
	mu     sync.Mutex
	broken error
}

func newSocket(connection *net.TCPConn) *socket {
	// This fails only for a connection that is nil.
	raw, _ := connection.SyscallConn()
	// The kernel would take megabytes for a reader that stalls, and that memory counts as the container's.
	_ = raw.Control(func(descriptor uintptr) {
		// gVisor lacks the option.
		_ = unix.SetsockoptInt(int(descriptor), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, frameSize)
	})
	return &socket{TCPConn: connection, raw: raw}
}

// Reset ends a connection so that its peer sees an error, and not the end of the data.
func Reset(connection *net.TCPConn) {
	_ = connection.SetLinger(0)
	_ = connection.Close()
}

// readFrame leaves room for the header, and takes a buffer only once there is something to read. The count is zero at the end of the data.
func (s *socket) readFrame() (frame *[frameSize]byte, count int, err error) {
	waitErr := s.raw.Read(func(descriptor uintptr) (done bool) {
		frame = frames.Get().(*[frameSize]byte)
		count, err = syscall.Read(int(descriptor), frame[headerSize:])
		if errors.Is(err, syscall.EAGAIN) {
			frames.Put(frame)
			return false
		}
		return true
	})
	if waitErr != nil || count != 0 {
		return frame, count, errors.Join(waitErr, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return frame, 0, s.broken
}

func (s *socket) write(data []byte) (err error) {
	waitErr := s.raw.Write(func(descriptor uintptr) (done bool) {
		data, err = s.writeSome(int(descriptor), data)
		return err != nil || len(data) == 0
	})
	return errors.Join(waitErr, err)
}

// writeSome returns what the kernel has no room for.
func (s *socket) writeSome(descriptor int, data []byte) (rest []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(data) > 0 {
		count, err := syscall.Write(descriptor, data)
		switch {
		case errors.Is(err, syscall.EAGAIN):
			return data, nil
		case errors.Is(err, syscall.EPIPE):
			// The peer had closed in good order, so what it has sent is whole.
			return nil, err
		case err != nil:
			s.broken = err
			return nil, err
		}
		data = data[count:]
	}
	return nil, nil
}
