package agent

import (
	"errors"
	"io"
	"os"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// noticeKeeper also keeps the latest notice of a Pod that has started in a file. That is for a cloud which
// restarts its container: the file shows that the Pod has run, and may be all that is left of its result.
type noticeKeeper struct {
	io.Writer
	path string
}

// Write takes one whole notice. If the disk is full, the file keeps the one before.
func (k noticeKeeper) Write(notice []byte) (int, error) {
	if status, _ := protocol.ParseNotice(notice); status.Started {
		_ = k.keep(notice)
	}
	return k.Writer.Write(notice)
}

func (k noticeKeeper) keep(notice []byte) error {
	file, err := os.Create(k.path + ".new")
	if err != nil {
		return err
	}
	_, err = file.Write(notice)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), k.path)
}
