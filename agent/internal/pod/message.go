package pod

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// A termination message that is taken from the log has a kubelet's bounds.
const (
	messageLines    = 80
	messageLogBytes = 2 << 10
)

// prepareMessage makes the file of the termination message, which any user may write.
func (r *run) prepareMessage() {
	if r.spec.MessagePath == "" {
		return
	}
	path := filepath.Join(r.pod.root, r.spec.MessagePath)
	// On a full disk the container runs all the same.
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0); err == nil {
		_ = file.Chmod(0o666)
		_ = file.Close()
	}
}

// takeMessage empties the file, as the Pod's other containers may have the same one.
func (r *run) takeMessage(code int32) string {
	var message string
	if r.spec.MessagePath != "" {
		message = readAndEmpty(filepath.Join(r.pod.root, r.spec.MessagePath))
	}
	if message == "" && code != 0 && r.spec.MessageFromLog {
		var last tail
		_ = r.log.Print(context.Background(), &last, protocol.LogRequest{Tail: new(messageLines)})
		message = string(last)
	}
	return r.pod.cutMessage(message)
}

// readAndEmpty returns the end of a file. It waits for nothing, even if the workload has put a pipe there.
func readAndEmpty(path string) string {
	file, err := os.OpenFile(path, os.O_RDWR|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := io.ReadAll(io.NewSectionReader(file, max(info.Size()-protocol.MaxMessage, 0), protocol.MaxMessage))
	_ = file.Truncate(0)
	return string(text)
}

// cutMessage gives each container an equal share of what a Pod's messages may take.
func (p *Pod) cutMessage(message string) string {
	limit := min(protocol.MaxMessage, protocol.MaxMessages/len(p.containers))
	return strings.ToValidUTF8(message[:min(len(message), limit)], "")
}

// tail keeps the end of an output.
type tail []byte

func (t *tail) Write(text []byte) (int, error) {
	*t = append(*t, text...)
	*t = (*t)[max(len(*t)-messageLogBytes, 0):]
	return len(text), nil
}
