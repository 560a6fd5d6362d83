package batch

import "io"

// busyRead is the size from which a read suggests that more is waiting.
const busyRead = 4 << 10

// Reader reads ahead while data comes fast.
type Reader struct {
	From io.Reader

	busy bool
	// buffer is nil unless it has something unread. err came after that.
	buffer *[size]byte
	unread []byte
	err    error
}

func (r *Reader) Read(data []byte) (int, error) {
	if r.buffer == nil && !r.busy {
		count, err := r.From.Read(data)
		r.busy = count >= busyRead
		return count, err
	}
	if r.buffer == nil {
		r.fill()
	}

	count := copy(data, r.unread)
	r.unread = r.unread[count:]
	if len(r.unread) > 0 {
		return count, nil
	}
	buffers.Put(r.buffer)
	r.buffer = nil
	r.unread = nil
	return count, r.err
}

func (r *Reader) fill() {
	r.buffer = buffers.Get().(*[size]byte)
	count, err := r.From.Read(r.buffer[:])
	r.busy = count >= busyRead
	r.unread = r.buffer[:count]
	r.err = err
}
