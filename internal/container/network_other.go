//go:build !linux

package container

import (
	"errors"
	"os"
)

var errNeedsLinux = errors.New("containers need Linux")

func newNamespace() (*os.File, error) { return nil, errNeedsLinux }

func inNamespace(*os.File, func() error) error { return errNeedsLinux }
