//go:build bench

package traffic_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// ownAccounts runs a command as the user 4242 of the passwd file in its folder, in namespaces of its own.
// So sshd needs no account on this host, and nothing that it would need as root.
const ownAccounts = `mount --bind passwd /etc/passwd && exec unshare --map-user=4242 "$@"`

// start runs a program until the test ends.
func (f *fixture) start(cmd *exec.Cmd) {
	cmd.Stderr = f.Output()
	f.OK(cmd.Start())
	f.Cleanup(func() { _ = cmd.Wait() })
}

// openSSH forwards the ports with `ssh -L` at its defaults. It returns the IP that they are on, and its version.
func (f *fixture) openSSH(programs string, ports ...int32) (ip, version string) {
	dir := f.TempDir()
	f.OK(os.WriteFile(filepath.Join(dir, "passwd"), []byte("bench::4242:4242::"+dir+":/bin/sh\n"), 0o600))
	command := func(program string, args ...string) *exec.Cmd {
		isolate := []string{"--map-root-user", "--mount", "sh", "-c", ownAccounts, "sh", filepath.Join(programs, program)}
		cmd := exec.CommandContext(f.Context(), "unshare", append(isolate, args...)...)
		cmd.Dir = dir
		return cmd
	}

	key := filepath.Join(dir, "key")
	f.OK(command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	free, sshPort := f.listen("127.0.0.1")
	f.OK(free.Close())
	f.start(command("sshd", "-D", "-e", "-f", os.DevNull, "-h", key, "-o", "ListenAddress="+free.Addr().String(),
		"-o", "AuthorizedKeysFile="+key+".pub", "-o", "StrictModes=no", "-o", "PidFile=none", "-o", "LogLevel=FATAL", "-o", "PerSourcePenalties=no"))
	f.awaitListener(free.Addr().String())

	ip = host.LoopbackIP()
	args := []string{"-N", "-q", "-F", os.DevNull, "-i", key, "-p", fmt.Sprint(sshPort), "-l", "bench",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=" + os.DevNull}
	for _, port := range ports {
		args = append(args, "-L", fmt.Sprintf("%s:%d:%s:%d", ip, port, serverHost, port))
	}
	f.start(command("ssh", append(args, "127.0.0.1")...))
	f.awaitListener(fmt.Sprint(ip, ":", ports[len(ports)-1]))

	banner, err := command("ssh", "-V").CombinedOutput()
	f.OK(err)
	version, _, _ = strings.Cut(string(banner), ",")
	return ip, version
}

func (f *fixture) awaitListener(address string) {
	f.Until("a listener on "+address, func() error {
		connection, err := new(net.Dialer).DialContext(f.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}
