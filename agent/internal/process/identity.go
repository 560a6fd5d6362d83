package process

import (
	"cmp"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// identity is who a command runs as.
type identity struct {
	syscall.Credential
	home string
	// named is false if nobody asked for a user, so that root is only the default.
	named bool
}

// identify works as a container runtime does, from the image's own /etc/passwd and /etc/group.
func identify(imageUser string, security protocol.Security) (identity, error) {
	userName, groupName, _ := strings.Cut(imageUser, ":")
	if security.User != nil {
		userName = fmt.Sprint(*security.User)
		groupName = ""
	}
	if security.Group != nil {
		groupName = fmt.Sprint(*security.Group)
	}

	account, err := findUser(cmp.Or(userName, "0"))
	if err != nil {
		return identity{}, err
	}
	who := identity{home: cmp.Or(account.HomeDir, "/"), named: userName != ""}
	who.Uid, _ = parseID(account.Uid)
	who.Gid, err = findGroup(cmp.Or(groupName, account.Gid))
	if err != nil {
		return identity{}, err
	}
	if security.NonRoot && who.Uid == 0 {
		return identity{}, errors.New("the container has runAsNonRoot, and would run as root")
	}

	who.Groups = append([]uint32{who.Gid}, security.Groups...)
	if !security.OnlyGroups {
		who.Groups = append(who.Groups, membershipsOf(account)...)
	}
	slices.Sort(who.Groups)
	who.Groups = slices.Compact(who.Groups)
	return who, nil
}

// findUser takes a name or a number. A number need not be in the image.
func findUser(name string) (*user.User, error) {
	if _, isNumber := parseID(name); !isNumber {
		account, err := user.Lookup(name)
		if err != nil {
			return nil, fmt.Errorf("the image has no user %q", name)
		}
		return account, nil
	}
	if account, err := user.LookupId(name); err == nil {
		return account, nil
	}
	return &user.User{Uid: name, Gid: "0"}, nil
}

func findGroup(name string) (uint32, error) {
	if id, isNumber := parseID(name); isNumber {
		return id, nil
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return 0, fmt.Errorf("the image has no group %q", name)
	}
	id, _ := parseID(group.Gid)
	return id, nil
}

// membershipsOf returns the groups that list a user as a member. The user's own group is not among them.
func membershipsOf(account *user.User) []uint32 {
	// An image with no /etc/group has none.
	names, _ := account.GroupIds()
	var groups []uint32
	for _, name := range names {
		if id, isNumber := parseID(name); isNumber && name != account.Gid {
			groups = append(groups, id)
		}
	}
	return groups
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}
