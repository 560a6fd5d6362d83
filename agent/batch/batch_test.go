package batch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/iotest"
)

func noise(count int) []byte {
	data := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func joined(t *testing.T) (*Conn, net.Conn) {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = near.Close() })
	conn := NewConn(near)
	conn.JoinWrites()
	return conn, far
}

func TestWritesOfAnySizeArriveWholeAndInOrder(t *testing.T) {
	conn, far := joined(t)
	want := noise(20 * size)
	go func() {
		random := rand.New(rand.NewPCG(1, 1))
		for rest := want; len(rest) > 0; {
			count, _ := conn.Write(rest[:min(len(rest), 1<<random.IntN(20))])
			rest = rest[count:]
		}
	}()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(&Reader{From: far}, got); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the bytes differ, with the error %v", err)
	}
}

func TestAWriteThatWaitsForRoomEndsWithItsConnection(t *testing.T) {
	conn, far := joined(t)
	go func() {
		_, _ = far.Read(make([]byte, 1))
		_ = far.Close()
	}()
	if count, err := conn.Write(noise(3 * size)); !errors.Is(err, io.ErrClosedPipe) || count > 2*size {
		t.Errorf("got %d, %v", count, err)
	}
}

func TestAReaderLosesNothingAndHoldsNoBufferAtRest(t *testing.T) {
	want := noise(3*size + 1)
	reader := &Reader{From: iotest.DataErrReader(bytes.NewReader(want)), busy: true}
	if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the bytes differ, with the error %v", err)
	}

	reader = &Reader{From: bytes.NewReader(want)}
	var got bytes.Buffer
	if _, err := io.CopyBuffer(struct{ io.Writer }{&got}, reader, make([]byte, busyRead)); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("the bytes differ in small reads, with the error %v", err)
	}
	if reader.buffer != nil || reader.busy {
		t.Error("the reader is not at rest")
	}
}
