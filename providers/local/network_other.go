//go:build !linux

package local

import "errors"

func newNetwork() (*network, error) { return nil, errors.New("containers need Linux") }
