package modal

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
)

// A Modal Volume has no tags, so its name carries the install and the handle. Written out they take 78
// characters, so the UUID that each starts with is packed into 22. A real name has 58, and ends as its handle does.
const (
	volumePrefix  = "nebula"
	maxVolumeName = 64

	// Each of the two parts starts with one of these marks.
	packedMark = "_"
	plainMark  = "."

	uuidBytes = 16
	// partPattern captures a part's packed UUID, if it has one, and the rest.
	partPattern = `(?:_([A-Za-z0-9_-]{22})|\.)([a-z0-9-]*)`
)

var (
	volumeNamePattern = regexp.MustCompile("^" + volumePrefix + partPattern + partPattern + "$")
	leadingUUID       = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// volumeName reports false if no name would give the install and the handle back.
func volumeName(install, handle string) (string, bool) {
	name := volumePrefix + pack(install) + pack(handle)
	readInstall, readHandle := ownerOf(name)
	return name, len(name) <= maxVolumeName && handle != "" && readInstall == install && readHandle == handle
}

// ownerOf returns what a volume's name carries. Both are empty unless Nebula has chosen the name.
func ownerOf(name string) (install, handle string) {
	parts := volumeNamePattern.FindStringSubmatch(name)
	if parts == nil {
		return "", ""
	}
	install = unpack(parts[1]) + parts[2]
	handle = unpack(parts[3]) + parts[4]
	if install == "" || handle == "" || name != volumePrefix+pack(install)+pack(handle) {
		return "", ""
	}
	return install, handle
}

func pack(text string) string {
	start := leadingUUID.FindString(text)
	if start == "" {
		return plainMark + text
	}
	// The pattern has let only hexadecimal digits through.
	raw, _ := hex.DecodeString(strings.ReplaceAll(start, "-", ""))
	return packedMark + base64.RawURLEncoding.EncodeToString(raw) + text[len(start):]
}

// unpack returns the empty string for anything but a packed UUID.
func unpack(packed string) string {
	raw, err := base64.RawURLEncoding.DecodeString(packed)
	if err != nil || len(raw) != uuidBytes {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", raw[:4], raw[4:6], raw[6:8], raw[8:10], raw[10:])
}
