package protocol

import (
	"errors"
	"net"

	"golang.org/x/crypto/ssh"
)

// ClientConfig is for a link to one boot of an agent. Nothing is sent to a host whose key is not that boot's.
func ClientConfig(user string, key ssh.Signer, boot string) *ssh.ClientConfig {
	return &ssh.ClientConfig{
		User:              user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
		HostKeyCallback: func(_ string, _ net.Addr, hostKey ssh.PublicKey) error {
			if ssh.FingerprintSHA256(hostKey) != boot {
				return errors.New("the host key is not the one in the provider's record")
			}
			return nil
		},
	}
}
