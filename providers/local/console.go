package local

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

// An agent's log is cut back to keptLogBytes when it reaches twice that.
const keptLogBytes = 16 << 20

// keepConsole copies an agent's output to the instance's log until it ends, and passes on each line that may be a notice.
// If the disk is full the output is lost, and the notices are not.
func keepConsole(f folder, console io.Reader, notice func(line []byte)) {
	log := &cappedLog{path: f.path(logFile)}
	defer log.close()
	lines := bufio.NewReaderSize(io.TeeReader(console, log), protocol.MaxReply)
	midLine := false
	for {
		line, err := lines.ReadSlice('\n')
		if !midLine && err == nil {
			notice(line)
		}
		midLine = errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !midLine {
			return
		}
	}
}

// cappedLog is a writer that never fails.
type cappedLog struct {
	path string
	file *os.File
	size int64
}

func (l *cappedLog) Write(text []byte) (int, error) {
	if l.size >= 2*keptLogBytes {
		l.cut()
	}
	if l.file == nil {
		l.file, _ = os.OpenFile(l.path, os.O_RDWR|os.O_APPEND, 0)
	}
	written, _ := l.file.Write(text)
	l.size += int64(written)
	return len(text), nil
}

// cut replaces the file, so a reader that has it open is not disturbed.
func (l *cappedLog) cut() {
	kept := make([]byte, keptLogBytes)
	_, _ = l.file.ReadAt(kept, l.size-keptLogBytes)
	kept = slices.Concat([]byte(providers.CutMark), kept[bytes.IndexByte(kept, '\n')+1:])
	l.size = int64(len(kept))
	if renameio.WriteFile(l.path, kept, 0o600, renameio.WithTempDir(filepath.Dir(l.path))) != nil {
		_ = l.file.Truncate(0)
		l.size = 0
	}
	l.close()
}

func (l *cappedLog) close() {
	_ = l.file.Close()
	l.file = nil
}
