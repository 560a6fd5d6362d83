//go:build bench

package traffic_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nebula-gitops/nebula/test/standin/host"
)

// nobody is who sshd runs as under root, which it would otherwise need a user and a folder of its own for.
const nobody = 65534

// start runs a program until the test ends.
func (f *fixture) start(cmd *exec.Cmd) *exec.Cmd {
	cmd.Stderr = f.Output()
	f.OK(cmd.Start())
	f.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

// openSSH forwards the ports with `ssh -L` at its defaults. It returns the IP that they are on, and its version.
func (f *fixture) openSSH(programs string, ports ...int32) (ip, version string) {
	dir, err := os.MkdirTemp("", "openssh-")
	f.OK(err)
	f.Cleanup(func() { _ = os.RemoveAll(dir) })
	account, err := user.Current()
	f.OK(err)
	var credential *syscall.Credential
	if os.Geteuid() == 0 {
		credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		f.OK(os.Chown(dir, nobody, nobody))
		account, err = user.LookupId(fmt.Sprint(nobody))
		f.OK(err)
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(f.Context(), filepath.Join(programs, program), args...)
		cmd.Dir = dir
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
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
	args := []string{"-N", "-q", "-F", os.DevNull, "-i", key, "-p", fmt.Sprint(sshPort), "-l", account.Username,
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
