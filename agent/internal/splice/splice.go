// Package splice carries a TCP connection over an SSH channel. The relay is at one end, and the agent at the other.
//
// SSH's own forwarding does not serve, for two reasons. It shows a reset as a clean end, so a response that
// broke off would look complete. And it keeps 2 MiB for each reader that stalls, so a hundred would fill a relay.
//
// Here each frame has its length in two bytes and then that much data. An empty frame closes that half of the
// connection, and a channel that ends without one is a reset. The receiver confirms what it has passed on, and
// the sender bounds what is unconfirmed.
package splice

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	headerSize = 2
	// packetSize is the most that goes into one SSH packet, and leaves room for SSH's own header.
	// The library keeps a channel's last packet in each direction, so larger ones would make idle connections dear.
	packetSize = 8<<10 - 16
	// frameSize is the most that is read from a socket at once.
	frameSize = 4 * packetSize
	// confirmRequest is the request on a channel that has a confirmation in SSH's encoding.
	confirmRequest = "confirm"
	// flushTimeout is how long what has arrived may still be passed on, once a connection has broken.
	flushTimeout = 5 * time.Second
)

// errReset means that the channel ended before the other side had closed its half.
var errReset = errors.New("the other side was reset")

// confirmation says how much more the receiver has passed on.
type confirmation struct {
	Bytes uint32
}

// connection is one end of a splice.
type connection struct {
	socket  *socket
	channel ssh.Channel
	window  *window
}

// Join copies both ways until the connection has ended, and then closes the socket and the channel.
func (b *Budget) Join(socket *net.TCPConn, channel ssh.Channel, requests <-chan *ssh.Request) {
	c := &connection{socket: newSocket(socket), channel: channel, window: b.newWindow()}
	defer channel.Close()
	defer socket.Close()
	go c.takeConfirmations(requests)

	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if c.send() != nil {
			_ = channel.Close()
		}
	}()

	switch err := c.receive(); {
	case err == nil:
		<-sent
	case errors.Is(err, errReset):
		Reset(socket)
	default:
		// The socket takes no more, but may hold the answer that says why.
		select {
		case <-sent:
		case <-time.After(flushTimeout):
		}
		Reset(socket)
	}
}

// takeConfirmations returns when the channel has closed. It then frees all that waits.
func (c *connection) takeConfirmations(requests <-chan *ssh.Request) {
	for request := range requests {
		var confirmed confirmation
		if request.Type == confirmRequest && ssh.Unmarshal(request.Payload, &confirmed) == nil {
			c.window.confirm(int(confirmed.Bytes))
		}
		_ = request.Reply(false, nil)
	}
	c.window.close()
	_ = c.socket.SetReadDeadline(time.Now())
	_ = c.socket.SetWriteDeadline(time.Now().Add(flushTimeout))
}

// send returns nil once the socket's half is closed, and the other side has passed all of it on.
func (c *connection) send() error {
	for {
		c.window.awaitRoom()
		count, err := c.sendFrame()
		if err != nil {
			return err
		}
		if count == 0 {
			c.window.awaitEmpty()
			return nil
		}
	}
}

func (c *connection) sendFrame() (int, error) {
	frame, count, err := c.socket.readFrame()
	if err != nil {
		return 0, err
	}
	defer frames.Put(frame)
	binary.BigEndian.PutUint16(frame[:], uint16(count))
	// The header counts too, so that even the empty frame is confirmed.
	c.window.spend(headerSize + count)
	for packet := range slices.Chunk(frame[:headerSize+count], packetSize) {
		if _, err := c.channel.Write(packet); err != nil {
			return 0, err
		}
	}
	return count, nil
}

// receive returns nil once the other side has closed its half.
func (c *connection) receive() error {
	header := make([]byte, headerSize)
	unconfirmed := 0
	for {
		if _, err := io.ReadFull(c.channel, header); err != nil {
			return errReset
		}
		count := int(binary.BigEndian.Uint16(header))
		if err := c.receiveFrame(count); err != nil {
			return err
		}

		unconfirmed += headerSize + count
		if unconfirmed >= leastWindow || count == 0 {
			// A channel that has failed shows in the next read.
			_, _ = c.channel.SendRequest(confirmRequest, false, ssh.Marshal(confirmation{Bytes: uint32(unconfirmed)}))
			unconfirmed = 0
		}
		if count == 0 {
			return nil
		}
	}
}

func (c *connection) receiveFrame(count int) error {
	if count == 0 {
		return c.socket.CloseWrite()
	}
	if count > frameSize {
		return errReset
	}
	frame := frames.Get().(*[frameSize]byte)
	defer frames.Put(frame)
	if _, err := io.ReadFull(c.channel, frame[:count]); err != nil {
		return errReset
	}
	return c.socket.write(frame[:count])
}
