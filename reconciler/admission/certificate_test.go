package admission

import (
	"crypto/x509"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// trusts reports whether an API server that knows one version of the Secret trusts a replica that knows another.
func trusts(apiServer, replica *corev1.Secret, now time.Time) bool {
	served, err := servingSlot.load(replica)
	if err != nil {
		return false
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(caBundle(apiServer))
	_, err = served.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: serviceName, CurrentTime: now})
	return err == nil
}

func TestARotationIsTrustedWhicheverSideLearnsOfItFirst(t *testing.T) {
	secret := &corev1.Secret{}
	now := time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC)
	rotations := 0
	step := func(d time.Duration) {
		now = now.Add(d)
		if rotationDue(secret, now) {
			if err := rotate(secret, now); err != nil {
				t.Fatalf("at %s: %v", now, err)
			}
			rotations++
		}
		if !trusts(secret, secret, now) {
			t.Fatalf("at %s, the served certificate is not trusted", now)
		}
	}

	step(0)
	for range 1000 {
		before := secret.DeepCopy()
		step(24 * time.Hour)
		if !trusts(before, secret, now) || !trusts(secret, before, now) {
			t.Fatalf("at %s, one side would not trust the other", now)
		}
	}

	// Expired certificates and a broken key each take one more rotation.
	step(5 * 365 * 24 * time.Hour)
	secret.Data["tls.key"] = []byte("junk")
	step(0)
	if rotations != 1+1000/90+2 {
		t.Errorf("%d rotations", rotations)
	}
}
