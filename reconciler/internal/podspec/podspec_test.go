package podspec

import "testing"

func TestARegistryLoginServesOnlyItsOwnImages(t *testing.T) {
	for _, tc := range []struct {
		registry string
		image    string
		want     bool
	}{
		{"https://index.docker.io/v1/", "busybox", true},
		{"docker.io", "acme/train:1", true},
		{"docker.io", "ghcr.io/acme/train", false},
		{"ghcr.io/acme", "ghcr.io/acme/train", true},
		{"ghcr.io/acme", "ghcr.io/other/train", false},
		{"*.example.com", "eu.example.com/train", true},
		{"*.example.com", "a.b.example.com/train", false},
		{"localhost:5000", "localhost:5000/train", true},
		{"example.com", "example.com:5000/train", false},
	} {
		if got := registryMatches(tc.registry, tc.image); got != tc.want {
			t.Errorf("%s serves %s: got %t", tc.registry, tc.image, got)
		}
	}
}

func TestRedactTakesOutEveryFormOfAValue(t *testing.T) {
	got := Secrets{"abc", "abcdef", "line\n", ""}.Redact(`abcdef, abc, "line\n", line`)
	if want := `[redacted], [redacted], "[redacted]", [redacted]`; got != want {
		t.Errorf("got %s", got)
	}
}
