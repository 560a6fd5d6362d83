package admission

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	serviceName = "nebula-admission." + v1alpha1.Namespace + ".svc"

	// A certificate spends one rotationPeriod in the next slot, and is then served for another.
	rotationPeriod = 90 * 24 * time.Hour
	validity       = 8 * rotationPeriod
	// A certificate of maxAge or more might expire before the following rotation.
	maxAge = validity - rotationPeriod
)

// slot names a self-signed certificate and its key in the Secret, such as tls.crt and tls.key.
type slot string

// The API server trusts the certificates in all three slots. So it knows the next one long
// before any replica serves it, and the last one for as long as any replica still may.
const (
	lastSlot    slot = "last"
	servingSlot slot = "tls"
	nextSlot    slot = "next"
)

func (s slot) certificate(secret *corev1.Secret) []byte {
	return secret.Data[string(s)+".crt"]
}

func (s slot) key(secret *corev1.Secret) []byte {
	return secret.Data[string(s)+".key"]
}

func (s slot) load(secret *corev1.Secret) (tls.Certificate, error) {
	return tls.X509KeyPair(s.certificate(secret), s.key(secret))
}

func (s slot) store(secret *corev1.Secret, certificate, key []byte) {
	secret.Data[string(s)+".crt"] = certificate
	secret.Data[string(s)+".key"] = key
}

// age returns how much of the certificate's validity is used up. That is all of it if the
// certificate is missing, broken or for another host.
func (s slot) age(secret *corev1.Secret, now time.Time) time.Duration {
	loaded, err := s.load(secret)
	if err != nil || loaded.Leaf.VerifyHostname(serviceName) != nil {
		return validity
	}
	return validity - loaded.Leaf.NotAfter.Sub(now)
}

// generate fills the slot with a new key and certificate.
func (s slot) generate(secret *corev1.Secret, now time.Time) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}

	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: serviceName},
		DNSNames:    []string{serviceName},
		NotBefore:   now.Add(-time.Hour),
		NotAfter:    now.Add(validity),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	certificatePEM := pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: signed})

	s.store(secret, certificatePEM, keyPEM)
	return nil
}

// caBundle returns the certificates that the API server has to trust.
func caBundle(secret *corev1.Secret) []byte {
	return slices.Concat(lastSlot.certificate(secret), servingSlot.certificate(secret), nextSlot.certificate(secret))
}

func rotationDue(secret *corev1.Secret, now time.Time) bool {
	return nextSlot.age(secret, now) >= rotationPeriod || servingSlot.age(secret, now) >= maxAge
}

// rotate moves each certificate on by one slot, and generates those that are then missing.
func rotate(secret *corev1.Secret, now time.Time) error {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	if nextSlot.age(secret, now) >= maxAge {
		if err := nextSlot.generate(secret, now); err != nil {
			return err
		}
	}

	lastSlot.store(secret, servingSlot.certificate(secret), nil)
	servingSlot.store(secret, nextSlot.certificate(secret), nextSlot.key(secret))
	return nextSlot.generate(secret, now)
}
