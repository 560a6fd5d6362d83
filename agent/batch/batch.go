// Package batch moves a fast stream in few system calls. SSH and TLS each make one or two for every small packet,
// and those calls are most of what a forwarded port costs.
package batch

import (
	"io"
	"sync"
)

// size is how much goes in one call at most.
const size = 256 << 10

// buffers are shared, so that an idle link holds none.
var buffers = sync.Pool{New: func() any { return new([size]byte) }}

// Copy is io.Copy in large pieces.
func Copy(to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[size]byte)
	defer buffers.Put(buffer)
	// The wrappers hide ReadFrom and WriteTo, which would choose their own size.
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
	return err
}

// Join copies between two connections in the background. Both end when one direction does, as SSH never closes only a half.
func Join(a, b io.ReadWriteCloser) {
	pipe := func(to, from io.ReadWriteCloser) {
		_ = Copy(to, from)
		_ = to.Close()
		_ = from.Close()
	}
	go pipe(a, b)
	go pipe(b, a)
}
