package traffic_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// relaysKey returns what the relay's Secret would give to whoever reads it.
func (f *fixture) relaysKey(signedWith ssh.Signer, ports ...int32) (ssh.Signer, *ssh.Certificate) {
	files, err := relay.NewKey(signedWith, ports)
	f.OK(err)
	private, err := ssh.ParsePrivateKey(files["key"])
	f.OK(err)
	certificate, _, _, _, err := ssh.ParseAuthorizedKey(files["certificate"])
	f.OK(err)
	return private, certificate.(*ssh.Certificate)
}

func (f *fixture) link(user string, private ssh.Signer, certificate *ssh.Certificate) (*ssh.Client, error) {
	signer, err := ssh.NewCertSigner(certificate, private)
	f.OK(err)
	return ssh.Dial("tcp", f.machine.Address(), protocol.ClientConfig(user, signer, f.machine.Record().Boot))
}

func TestTheRelaysKeyOpensOnlyTheDeclaredPorts(t *testing.T) {
	f := newFixture(t)
	declared := f.serve(echo)
	other := f.serve(echo)
	private, certificate := f.relaysKey(f.claimKey, declared)
	link, err := f.link(protocol.RelayUser, private, certificate)
	f.OK(err)
	defer link.Close()
	to := func(port int32) []byte { return ssh.Marshal(protocol.RelayRequest{Port: uint32(port)}) }

	_, _, err = link.OpenChannel(protocol.RelayChannel, to(declared))
	f.OK(err)
	for _, port := range []int32{other, protocol.Port, declared + 1<<16} {
		_, _, err = link.OpenChannel(protocol.RelayChannel, to(port))
		f.Refused(err, "only the Pod's declared ports")
	}
	for _, kind := range []string{protocol.WatchChannel, protocol.OrderChannel, protocol.UsageChannel, protocol.LogsChannel, protocol.SessionChannel} {
		_, _, err = link.OpenChannel(kind, to(declared))
		f.Refused(err, "only the Pod's declared ports")
	}
	_, err = link.Dial("tcp", fmt.Sprint(serverHost, ":", declared))
	f.Refused(err, "only the Pod's declared ports")
	_, err = link.Listen("tcp", "127.0.0.1:0")
	f.Refused(err, "denied")
}

func TestNoOtherKeyPassesForTheRelays(t *testing.T) {
	f := newFixture(t)
	const refusal = "unable to authenticate"

	private, certificate := f.relaysKey(f.newKey(), 80)
	_, err := f.link(protocol.RelayUser, private, certificate)
	f.Refused(err, refusal)

	private, certificate = f.relaysKey(f.claimKey, 80)
	_, err = f.link("manager", private, certificate)
	f.Refused(err, refusal)
	_, err = ssh.Dial("tcp", f.machine.Address(), protocol.ClientConfig("manager", private, f.machine.Record().Boot))
	f.Refused(err, refusal)

	certificate.CriticalOptions[protocol.RelayPortsOption] = "80 22"
	_, err = f.link(protocol.RelayUser, private, certificate)
	f.Refused(err, refusal)
	f.OK(certificate.SignCert(rand.Reader, private))
	_, err = f.link(protocol.RelayUser, private, certificate)
	f.Refused(err, refusal)
}

func TestAClientIsNotTakenForALocalOne(t *testing.T) {
	f := newFixture(t)
	_, private := f.listen("127.0.0.1")
	public := f.serve(func(client *net.TCPConn) { fmt.Fprint(client, client.RemoteAddr().(*net.TCPAddr).IP) })
	f.relay(private, public)

	check.Equal(f.T, "a server on 127.0.0.1 is out of reach", f.isReset(private), true)
	seenAs, err := io.ReadAll(f.dial(f.address(public)))
	f.OK(err)
	check.Equal(f.T, "the client's address", string(seenAs), "127.0.0.6")
}

func TestARelayLinksToNoOtherBoot(t *testing.T) {
	f := newFixture(t)
	port := f.serve(echo)
	f.writeKey(port)
	f.writeTarget(f.machine.Address(), f.machine.Record().Boot)
	f.OK(f.machine.Reboot())

	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	f.OK(err)
	defer log.Close()
	f.run(f.Context(), log)
	f.Until("the relay to say why", func() error {
		text, _ := os.ReadFile(log.Name())
		return check.Want(strings.Contains(string(text), "the host key is not the one"), string(text))
	})
	f.awaitRefusal(port)
}

func TestAMachineGetsNoWayIntoTheCluster(t *testing.T) {
	f := newFixture(t)
	listener, _ := f.listen("127.0.0.1")
	hostKey := f.newKey()
	port := f.serve(echo)
	f.writeKey(port)
	f.writeTarget(listener.Addr().String(), ssh.FingerprintSHA256(hostKey.PublicKey()))
	f.run(f.Context(), io.Discard)

	// This agent is the workload's own, and asks for all that SSH offers.
	socket, err := listener.Accept()
	f.OK(err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(hostKey)
	link, _, requests, err := ssh.NewServerConn(socket, config)
	f.OK(err)
	defer link.Close()
	go ssh.DiscardRequests(requests)

	target := ssh.Marshal(protocol.Forward{Host: serverHost, Port: uint32(port)})
	for _, kind := range []string{"direct-tcpip", "forwarded-tcpip", "session", "auth-agent@openssh.com", protocol.RelayChannel} {
		_, _, err := link.OpenChannel(kind, target)
		f.Refused(err, "inwards only")
	}
	granted, _, err := link.SendRequest("tcpip-forward", true, target)
	f.OK(err)
	check.Equal(f.T, "a listener is granted", granted, false)
}
