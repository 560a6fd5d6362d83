package ec2

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// diskPrograms are the names of the program disks. A mount is a link to the volume's folder, so none needs root.
const diskPrograms = "blkid lsblk mkfs.ext4 mount sync umount"

// Content is what is on a volume's device.
type Content string

// The contents that a volume can have.
const (
	Empty Content = ""
	Ext4  Content = "ext4"
	XFS   Content = "xfs"
	// Partitioned has a partition table, and LUKS is encrypted by its owner.
	Partitioned Content = "partitioned"
	LUKS        Content = "crypto_LUKS"
	// Damaged is ext4 that the kernel refuses to mount.
	Damaged Content = "damaged"
	// Ambivalent has the signatures of several filesystems, for which blkid exits with 8.
	Ambivalent Content = "ambivalent"
	// Unreadable fails each read. For blkid that is the same as Empty.
	Unreadable Content = "unreadable"
)

// SetContent changes what a volume's next machine finds on the device.
func (s *Server) SetContent(id string, content Content) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.volumes {
		if v.ID == id {
			v.Content = content
		}
	}
}

// devicePath is unrelated to the name in AttachVolume, as on Nitro.
func (s *Server) devicePath(v *Volume) string {
	return filepath.Join(s.machine(v.Machine).Dir, fmt.Sprintf("nvme%dn1", slices.Index(s.volumes, v)+1))
}

// plugIn gives a machine a volume's device. That of an unreadable one is a folder, which not even root can read as a file.
func (s *Server) plugIn(v *Volume) {
	var err error
	if v.Content == Unreadable {
		err = os.Mkdir(s.devicePath(v), 0o700)
	} else {
		err = os.WriteFile(s.devicePath(v), nil, 0o600)
	}
	if err != nil {
		s.t.Error(err)
	}
}

// serveDisks runs one of diskPrograms for a machine. The body has the arguments, each with a zero byte at its end.
func (s *Server) serveDisks(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	args := strings.Split(strings.TrimSuffix(string(body), "\x00"), "\x00")

	s.mu.Lock()
	defer s.mu.Unlock()
	devices := map[string]*Volume{}
	for _, v := range s.volumes {
		if v.Machine == r.PathValue("id") && v.state == attached {
			devices[s.devicePath(v)] = v
		}
	}
	code, output := runDiskProgram(r.PathValue("program"), args, devices)
	fmt.Fprintf(w, "%d\n%s", code, output)
}

// runDiskProgram returns the exit code and the output.
func runDiskProgram(program string, args []string, devices map[string]*Volume) (int, string) {
	last := args[len(args)-1]
	var err error
	switch program {
	case "lsblk":
		return 0, listDevices(devices)
	case "blkid":
		return probe(devices[last])
	case "mkfs.ext4":
		err = format(devices[last])
	case "mount":
		err = mount(args, devices)
	case "sync":
		_, err = os.Readlink(last)
	case "umount":
		err = errors.Join(os.Remove(last), os.Mkdir(last, 0o700))
	}
	if err != nil {
		return 1, program + ": " + err.Error()
	}
	return 0, ""
}

// listDevices has each disk's path and serial number, after those of a root volume and an instance store.
func listDevices(devices map[string]*Volume) string {
	lines := []string{"/dev/nvme0n1 vol00000000000000000", "/dev/nvme99n1 AWS00000000000000000"}
	for path, v := range devices {
		lines = append(lines, path+" "+strings.Replace(v.ID, "-", "", 1))
	}
	return strings.Join(lines, "\n")
}

// probe answers as blkid -p -o export does.
func probe(v *Volume) (int, string) {
	if v == nil {
		return 2, "blkid: error: No such file or directory"
	}
	switch v.Content {
	case Empty, Unreadable:
		return 2, ""
	case Ambivalent:
		return 8, "blkid: ambivalent result (probably more filesystems on the device, use wipefs(8) to see more details)"
	case Partitioned:
		return 0, "PTUUID=5f0c1a2b\nPTTYPE=dos"
	case LUKS:
		return 0, "VERSION=2\nTYPE=crypto_LUKS\nUSAGE=crypto"
	case Damaged:
		return 0, "TYPE=ext4\nUSAGE=filesystem"
	default:
		return 0, "BLOCK_SIZE=4096\nTYPE=" + string(v.Content) + "\nUSAGE=filesystem"
	}
}

// format destroys whatever the volume has, as mkfs does when it has no terminal to ask on.
func format(v *Volume) error {
	if v == nil {
		return errors.New("the device does not exist")
	}
	v.Content = Ext4
	v.FormattedBy = append(v.FormattedBy, v.Machine)
	return errors.Join(os.RemoveAll(v.Dir), os.Mkdir(v.Dir, 0o755), os.Mkdir(filepath.Join(v.Dir, "lost+found"), 0o700))
}

// mount takes "--bind SOURCE TARGET", or "-t TYPE -o OPTIONS DEVICE TARGET". The target must exist.
func mount(args []string, devices map[string]*Volume) error {
	source := args[len(args)-2]
	target := args[len(args)-1]
	if args[0] != "--bind" {
		v := devices[source]
		if v == nil || string(v.Content) != args[1] {
			return errors.New("wrong fs type, bad option, bad superblock, missing codepage or helper program, or other error.\n" +
				"       dmesg(1) may have more information after failed mount system call")
		}
		source = v.Dir
	}
	if err := os.Remove(target); err != nil {
		return err
	}
	return os.Symlink(source, target)
}
