package host

import (
	"net"
	"sync"
	"sync/atomic"
)

// Fault is a way in which a network fails.
type Fault int

// The faults.
const (
	None Fault = iota
	// Silent swallows all that is sent, as a firewall does.
	Silent
	// Refusing cuts every connection at once.
	Refusing
	// DropsLargeUploads lets a handshake through, and cuts a connection off before a large order has arrived.
	DropsLargeUploads
	// MuteAfterLargeUpload lets such an order arrive, and from then on lets nothing come back.
	MuteAfterLargeUpload
	// MuteAfterLargeDownload lets the first megabyte of each connection come back, and no more.
	MuteAfterLargeDownload
)

// LargeUpload is more than a manager sends on a link that carries no order.
const LargeUpload = 32 << 10

// Network passes connections on to a machine.
type Network struct {
	listener net.Listener
	// dial reaches the machine, unless there is a target.
	dial func() (net.Conn, error)
	// uploads counts the pieces that callers have sent.
	uploads atomic.Int64

	mu     sync.Mutex
	target string
	fault  Fault
	// muted means that MuteAfterLargeUpload has begun.
	muted bool
	open  map[net.Conn]bool
}

func newNetwork(address, target string, dial func() (net.Conn, error)) (*Network, error) {
	listener, err := net.Listen("tcp", address) //nolint:noctx // It lasts as long as its machine.
	if err != nil {
		return nil, err
	}
	n := &Network{listener: listener, dial: dial, target: target, open: map[net.Conn]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go n.serve(client)
		}
	}()
	return n, nil
}

// Address is where the machine is reached.
func (n *Network) Address() string { return n.listener.Addr().String() }

// Inside is the agent's own address, which no fault affects.
func (n *Network) Inside() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.target
}

// Uploads grows with each step of a handshake, and with each order.
func (n *Network) Uploads() int { return int(n.uploads.Load()) }

// Fail sets the fault. To end one also ends the connections that it has damaged.
func (n *Network) Fail(fault Fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.fault != None || fault == Refusing {
		n.dropAll()
	}
	n.fault = fault
	n.muted = false
}

// Redirect gives the machine's address to another server.
func (n *Network) Redirect(target string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.target = target
	n.dropAll()
}

func (n *Network) dropAll() {
	for connection := range n.open {
		_ = connection.Close()
	}
	clear(n.open)
}

// Close frees the address, and ends all connections.
func (n *Network) Close() {
	_ = n.listener.Close()
	n.Redirect("")
}

func (n *Network) serve(client net.Conn) {
	n.mu.Lock()
	n.open[client] = true
	n.mu.Unlock()
	defer client.Close()
	server, err := n.reach()
	if err != nil {
		return
	}
	go pass(client, server, n.download)
	pass(server, client, n.upload)
}

func (n *Network) reach() (net.Conn, error) {
	if n.dial != nil && n.Inside() == "" {
		return n.dial()
	}
	return net.Dial("tcp", n.Inside()) //nolint:noctx // A dial on loopback does not wait.
}

// pass copies each piece for which judge says so, given the bytes so far, until that says to cut the connection.
func pass(to, from net.Conn, judge func(total int) (deliver, goOn bool)) {
	defer to.Close()
	buffer := make([]byte, 8<<10)
	for total := 0; ; {
		count, err := from.Read(buffer)
		total += count
		deliver, goOn := judge(total)
		if err != nil || !goOn {
			return
		}
		if !deliver {
			continue
		}
		if _, err := to.Write(buffer[:count]); err != nil {
			return
		}
	}
}

func (n *Network) upload(total int) (deliver, goOn bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.uploads.Add(1)
	large := total > LargeUpload
	n.muted = n.muted || large && n.fault == MuteAfterLargeUpload
	cut := n.fault == Refusing || large && n.fault == DropsLargeUploads
	return n.fault != Silent, !cut
}

func (n *Network) download(total int) (deliver, goOn bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	muted := n.muted || n.fault == MuteAfterLargeDownload && total > 1<<20
	return n.fault != Silent && !muted, true
}
