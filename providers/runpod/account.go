package runpod

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
)

// keyPrefix begins the name of an account that is known only by a key for it.
const keyPrefix = "of-key-"

var errOtherAccount = errors.New("the key is for another account, or may not read it")

// account is the one that a key is for. Only its own word shows that one of its pods or volumes is gone.
type account struct {
	name string
	// aliases has each other name under which a pod or a volume was stored that this key has found.
	aliases sync.Map
}

// nameAccount returns the account's id. A key that may not read that stands for its account itself.
func (a *api) nameAccount(ctx context.Context) (string, error) {
	var reply struct{ ID string }
	err := a.call(ctx, forListing, http.MethodGet, "/account", nil, &reply)
	if outOfScope(err) {
		return fmt.Sprintf("%s%.6x", keyPrefix, sha256.Sum256([]byte(a.key))), nil
	}
	return reply.ID, err
}

// found notes that the key has found something which was stored under a name.
func (a *account) found(name string) { a.aliases.Store(name, true) }

// check returns an error unless the name is known to be this account's, or is empty.
func (a *account) check(name string) error {
	if _, isAlias := a.aliases.Load(name); isAlias || name == "" || name == a.name {
		return nil
	}
	return fmt.Errorf("it is in the RunPod account %s, and %w: put the old key back", name, errOtherAccount)
}

// differsFrom reports whether the name is surely another account's.
func (a *account) differsFrom(name string) bool {
	areIDs := !strings.HasPrefix(name, keyPrefix) && !strings.HasPrefix(a.name, keyPrefix)
	return areIDs && a.check(name) != nil
}

// nameFor returns the name to store for something that this key has found. An account's id outlasts any key, so it stays.
func (a *account) nameFor(stored string) string {
	if stored == "" || strings.HasPrefix(stored, keyPrefix) {
		return a.name
	}
	return stored
}
