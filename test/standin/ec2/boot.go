package ec2

import (
	"context"
	"embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// programs stand in for those that would touch this host.
//
//go:embed programs
var programs embed.FS

// hostPrograms are the real programs that user data can run, beside the AWS CLI and curl. All are harmless.
const hostPrograms = "awk base64 bash cat chmod date env grep gzip head install mkdir realpath sed sha256sum tail timeout wc"

// installPrograms fills the one folder on the machines' PATH.
func (s *Server) installPrograms() {
	bin := filepath.Join(s.dir, "programs")
	s.must(os.CopyFS(s.dir, programs))
	entries, err := programs.ReadDir("programs")
	s.must(err)
	for _, entry := range entries {
		s.must(os.Chmod(filepath.Join(bin, entry.Name()), 0o700))
	}

	for name := range strings.FieldsSeq(hostPrograms) {
		path, err := exec.LookPath(name)
		s.must(err)
		s.must(os.Symlink(path, filepath.Join(bin, name)))
	}
	for name := range strings.FieldsSeq(diskPrograms) {
		s.must(os.Symlink("disks", filepath.Join(bin, name)))
	}
	for _, name := range []string{"aws", "curl"} {
		s.must(os.Symlink(filepath.Join(s.root, ".tools/aws/bin", name), filepath.Join(bin, name)))
	}
}

// writeControls tells the programs the settings that concern them. Each has a file, which is empty while it is off.
func (s *Server) writeControls() {
	on := map[bool]string{true: "on"}
	for name, text := range map[string]string{
		"slow-pull":   on[s.settings.SlowPull],
		"slow-start":  on[s.settings.SlowStart],
		"skip-pauses": on[s.settings.SkipPauses],
		"pull-error":  s.settings.PullError,
	} {
		// A program must never see the file empty between two writes.
		path := filepath.Join(s.dir, name)
		if err := errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)); err != nil {
			s.t.Error(err)
		}
	}
}

// bootPending starts the machines that wait to, unless Settings.Pending holds them back.
func (s *Server) bootPending(now time.Time) {
	if s.settings.Pending {
		return
	}
	for _, m := range s.machines {
		if !m.Started.IsZero() || !m.Ended.IsZero() {
			continue
		}
		m.Started = now
		if !s.settings.Inert {
			s.runUserData(m)
		}
	}
}

// runUserData runs a machine's script as a process, with the paths that it writes to moved into the machine's folder,
// and the metadata service to the stand-in's.
func (s *Server) runUserData(m *Machine) {
	machineURL := s.url + "/machines/" + m.ID
	script := strings.NewReplacer(
		"/dev/console", m.Dir+"/console",
		"/var/lib/cloud/", m.Dir+"/",
		"/var/lib/nebula", m.Dir+"/nebula",
		"http://169.254.169.254", machineURL,
	).Replace(m.UserData())
	s.openAgentPort(m)
	cmd := exec.CommandContext(context.Background(), "bash", "-c", script)
	cmd.Dir = m.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Env = []string{
		"PATH=" + filepath.Join(s.dir, "programs"),
		"HOME=" + m.Dir,
		"CONTROLS=" + s.dir,
		"MACHINE_URL=" + machineURL,
		"IMAGE_PATH=" + os.Getenv("PATH"),
		"AWS_ACCESS_KEY_ID=" + roleKeyID,
		"AWS_SECRET_ACCESS_KEY=" + KeySecret,
		"AWS_ENDPOINT_URL=" + s.url,
		"AWS_EC2_METADATA_DISABLED=true",
	}
	if err := cmd.Start(); err != nil {
		s.t.Error(err)
		return
	}
	m.pid = cmd.Process.Pid

	go func() {
		_ = cmd.Wait()
		s.endIfPoweredOff(m)
	}()
}

// endIfPoweredOff terminates a machine whose script shut it down, if its launch asked for that.
func (s *Server) endIfPoweredOff(m *Machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	poweredOff := strings.HasSuffix(m.File("shutdown"), "-P now\n")
	if poweredOff && m.Request.Get("InstanceInitiatedShutdownBehavior") == "terminate" {
		s.end(m.ID, instanceShutdown)
	}
}
