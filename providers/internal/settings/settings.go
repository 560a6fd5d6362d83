// Package settings reads a provider's credentials and options, and follows changes to them.
package settings

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/nebula-gitops/nebula/providers"
)

// Values are a provider's settings. A key in its Secret overrides the environment variable of the same name.
type Values struct{ secret map[string][]byte }

// Fault returns a refusal that blocks the account, for a mistake that lasts until someone changes the settings.
func Fault(format string, args ...any) error {
	return &providers.Refusal{Kind: providers.Unauthorized, Message: fmt.Sprintf(format, args...)}
}

// SecretIsEmpty reports whether the Secret is missing or has no keys.
func (v Values) SecretIsEmpty() bool { return len(v.secret) == 0 }

// InSecret returns a value from the Secret, and ignores the environment.
func (v Values) InSecret(key string) string { return strings.TrimSpace(string(v.secret[key])) }

// Text returns a value, which is empty if it is not set.
func (v Values) Text(key string) string {
	return cmp.Or(v.InSecret(key), strings.TrimSpace(os.Getenv(key)))
}

// List splits a value at commas and white space.
func (v Values) List(key string) []string {
	return strings.Fields(strings.ReplaceAll(v.Text(key), ",", " "))
}

// Size returns a whole number above zero, or the fallback if the key is not set.
func (v Values) Size(key string, fallback int32) (int32, error) {
	text := cmp.Or(v.Text(key), fmt.Sprint(fallback))
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, Fault("%s is %q: write a whole number, such as %d", key, v.Text(key), fallback)
	}
	return int32(n), nil
}

// Check fails if the Secret has any other key than these, because a typo would silently leave a default in force.
func (v Values) Check(keys ...string) error {
	for _, key := range slices.Sorted(maps.Keys(v.secret)) {
		if !slices.Contains(keys, key) {
			return Fault("the provider's Secret has the key %s, which is none of %s", key, strings.Join(keys, ", "))
		}
	}
	return nil
}
