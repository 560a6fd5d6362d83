//go:build !linux

package local

import "errors"

func newNamespace() (network, error) { return network{}, errors.New("containers need Linux") }
