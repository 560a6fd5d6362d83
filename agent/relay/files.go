package relay

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// The files in a relay's folder.
const (
	keyFile         = "key"
	certificateFile = "certificate"
	// TargetFile has a Target. It is empty until the machine is there.
	TargetFile = "target"
)

var errNoTarget = errors.New("the Pod has no machine yet")

// Target is one boot of an agent.
type Target struct {
	Address string
	// Boot is the fingerprint of the only host key that the relay accepts.
	Boot string
}

// String returns the content of TargetFile.
func (t Target) String() string { return t.Address + " " + t.Boot }

func readTarget(dir string) (Target, error) {
	text, err := os.ReadFile(filepath.Join(dir, TargetFile))
	if err != nil {
		return Target{}, err
	}
	address, boot, found := strings.Cut(string(text), " ")
	if !found {
		return Target{}, errNoTarget
	}
	return Target{Address: address, Boot: boot}, nil
}

// NewKey returns the files, by name, of a key that opens these ports at the agent of one claim, and nothing else.
func NewKey(claimKey ssh.Signer, ports []int32) (map[string][]byte, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	privateBlock, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	publicKey, err := ssh.NewPublicKey(public)
	if err != nil {
		return nil, err
	}

	var numbers []string
	for _, port := range ports {
		numbers = append(numbers, strconv.Itoa(int(port)))
	}
	certificate := &ssh.Certificate{
		Key:             publicKey,
		CertType:        ssh.UserCert,
		ValidPrincipals: []string{protocol.RelayUser},
		// The certificate is of no use once its one machine has ended.
		ValidBefore: ssh.CertTimeInfinity,
		Permissions: ssh.Permissions{CriticalOptions: map[string]string{protocol.RelayPortsOption: strings.Join(numbers, " ")}},
	}
	if err := certificate.SignCert(rand.Reader, claimKey); err != nil {
		return nil, err
	}
	return map[string][]byte{keyFile: pem.EncodeToMemory(privateBlock), certificateFile: ssh.MarshalAuthorizedKey(certificate)}, nil
}

// key is what NewKey has made.
type key struct {
	ssh.Signer
	ports []string
}

func readKey(dir string) (key, error) {
	privateText, privateErr := os.ReadFile(filepath.Join(dir, keyFile))
	certificateText, certificateErr := os.ReadFile(filepath.Join(dir, certificateFile))
	if err := errors.Join(privateErr, certificateErr); err != nil {
		return key{}, err
	}
	private, err := ssh.ParsePrivateKey(privateText)
	if err != nil {
		return key{}, err
	}
	public, _, _, _, err := ssh.ParseAuthorizedKey(certificateText)
	if err != nil {
		return key{}, err
	}
	certificate, isCertificate := public.(*ssh.Certificate)
	if !isCertificate {
		return key{}, fmt.Errorf("the file %s has a plain key", certificateFile)
	}

	signer, err := ssh.NewCertSigner(certificate, private)
	return key{Signer: signer, ports: strings.Fields(certificate.CriticalOptions[protocol.RelayPortsOption])}, err
}
