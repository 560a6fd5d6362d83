package vnode

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"time"

	vkapi "github.com/virtual-kubelet/virtual-kubelet/node/api"

	"github.com/nebula-gitops/nebula/agent/batch"
)

// halfCloseTimeout is how long a server may go on once its client has stopped sending. kubectl shows a client that
// has gone in just the same way, and would then take and drop all that comes.
const halfCloseTimeout = 5 * time.Second

// servePortForward does without virtual-kubelet's route, which swaps the two timeouts and never cancels a forward.
func (k *Kubelet) servePortForward(w http.ResponseWriter, r *http.Request) {
	target, err := k.findLive(r.Context(), r.PathValue("namespace"), r.PathValue("pod"), "")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// The handler returns when the client has gone.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	forward := func(_ context.Context, _, _ string, port int32, client io.ReadWriteCloser) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		watched := endWatcher{ReadWriter: client, atEnd: func() { time.AfterFunc(halfCloseTimeout, cancel) }}
		return target.runtime.Forward(ctx, target.container.Machine, port, watched)
	}
	vkapi.HandlePortForward(forward, vkapi.WithPortForwardStreamIdleTimeout(streamIdleTimeout))(joiningUpgrade{w}, r)
}

// endWatcher calls a function when a read fails, or is at the end.
type endWatcher struct {
	io.ReadWriter
	atEnd func()
}

func (w endWatcher) Read(buffer []byte) (int, error) {
	n, err := w.ReadWriter.Read(buffer)
	if err != nil {
		w.atEnd()
	}
	return n, err
}

// joiningUpgrade joins the writes of the connection that it hands over. That one ends only when its client has gone, so no write is lost.
type joiningUpgrade struct{ http.ResponseWriter }

func (w joiningUpgrade) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	connection, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		connection.(*tls.Conn).NetConn().(*batch.Conn).JoinWrites()
	}
	return connection, buffered, err
}
