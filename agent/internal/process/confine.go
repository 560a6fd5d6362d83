package process

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// capabilities has Linux's names, each at its number.
var capabilities = strings.Fields(`
	CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE
	NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN
	SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE
	MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`)

// confine limits what the programs that this thread starts can ever do. The thread keeps what it needs to change their user.
func confine(security protocol.Security) error {
	if security.NoEscalation {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return fmt.Errorf("cannot forbid privilege escalation: %w", err)
		}
	}
	if len(security.Drop) == 0 || os.Geteuid() != 0 {
		return nil
	}

	for number, name := range capabilities {
		has, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(number), 0, 0, 0)
		if has != 1 || !drops(security, name) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(number), 0, 0, 0); err != nil {
			return fmt.Errorf("cannot drop the capability %s: %w", name, err)
		}
	}
	return clearInheritable()
}

// drops follows a container runtime: ALL goes first, and a capability that is dropped by name beats one that is added.
func drops(security protocol.Security, name string) bool {
	return slices.Contains(security.Drop, name) || slices.Contains(security.Drop, "ALL") && !slices.Contains(security.Add, name)
}

// clearInheritable is needed because root would get those capabilities back, whatever the bounding set says.
func clearInheritable() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable = 0
	sets[1].Inheritable = 0
	return unix.Capset(&header, &sets[0])
}
