package sources

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

// sshRemote dials by itself, as go-git's handshake has no deadline, and would
// also read the host's own SSH settings.
func sshRemote(address string, s secret) (origin, error) {
	u, err := url.Parse(address)
	if err != nil {
		return origin{}, err
	} else if s.text("identity") == "" || s.text("known_hosts") == "" {
		return origin{}, s.needs("the keys identity and known_hosts")
	}
	key, err := ssh.ParsePrivateKey(s.data["identity"])
	if _, encrypted := errors.AsType[*ssh.PassphraseMissingError](err); encrypted {
		key, err = ssh.ParsePrivateKeyWithPassphrase(s.data["identity"], []byte(s.text("password")))
	}
	if err != nil {
		return origin{}, s.needs("a private key in identity, and its passphrase in password if it has one")
	}
	hosts, err := readKnownHosts(s)
	if err != nil {
		return origin{}, err
	}
	host := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "22"))
	config := &ssh.ClientConfig{
		User: cmp.Or(u.User.Username(), "git"), Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyCallback: hosts.HostKeyCallback(), HostKeyAlgorithms: hosts.HostKeyAlgorithms(host),
	}
	if len(config.HostKeyAlgorithms) == 0 {
		return origin{}, s.needs("a line for " + knownhosts.Normalize(host) + " in known_hosts")
	}
	return origin{open: func(ctx context.Context) (session, error) {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", host)
		if err != nil {
			return nil, err
		}
		// The context of a fetch always ends.
		context.AfterFunc(ctx, func() { _ = connection.Close() })
		started, err := startUploadPack(connection, host, config, strings.TrimRight(u.Path, "/"))
		if knownhosts.IsHostKeyChanged(err) {
			err = fmt.Errorf("the key of %s is not the one in the known_hosts of Secret %s", host, s.name)
		}
		return started, err
	}}, nil
}

// readKnownHosts goes through a file, which is all that the library reads.
func readKnownHosts(s secret) (*knownhosts.HostKeyDB, error) {
	file, err := os.CreateTemp("", "known_hosts")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(s.data["known_hosts"])
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	hosts, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, s.needs("lines as ssh-keyscan prints them in known_hosts")
	}
	return hosts, nil
}

type sshSession struct {
	*ssh.Session
	in  io.Writer
	out io.ReadCloser
}

func startUploadPack(connection net.Conn, host string, config *ssh.ClientConfig, path string) (session, error) {
	secured, channels, requests, err := ssh.NewClientConn(connection, host, config)
	if err != nil {
		return nil, err
	}
	s, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	// These fail only on a session that has started.
	in, _ := s.StdinPipe()
	out, _ := s.StdoutPipe()
	return sshSession{s, in, limit(io.NopCloser(out))}, s.Start("git-upload-pack '" + strings.ReplaceAll(path, "'", `'\''`) + "'")
}

func (s sshSession) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	advertised := packp.NewAdvRefs()
	switch err := advertised.Decode(s.out); {
	case errors.Is(err, packp.ErrEmptyAdvRefs):
		return nil, transport.ErrEmptyRemoteRepository
	case errors.Is(err, packp.ErrEmptyInput):
		return nil, transport.ErrRepositoryNotFound
	default:
		transport.FilterUnsupportedCapabilities(advertised.Capabilities)
		return advertised, err
	}
}

func (s sshSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	var text bytes.Buffer
	if err := errors.Join(request.UploadRequest.Encode(&text), pktline.NewEncoder(&text).EncodeString("done\n")); err != nil {
		return nil, err
	}
	if _, err := text.WriteTo(s.in); err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(s.out)
}

// Close says that we want nothing more, or the server would log an error at each poll.
func (s sshSession) Close() error {
	return errors.Join(pktline.NewEncoder(s.in).Flush(), s.Session.Close())
}
