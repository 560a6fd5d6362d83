package link

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// currentEntry of the Secret names the generation for new claims. To remove it starts a new generation.
const currentEntry = "current"

// ErrKeyLost means that the Secret lacks a claim's generation.
var ErrKeyLost = errors.New("the Secret " + v1alpha1.AgentKeysSecret + " has lost its entry")

// Keys derives each claim's key from a seed in the Secret nebula-agent-keys, which has one entry for each generation.
// So no key is stored, and one machine's key opens no other.
type Keys struct {
	// Client reads from the cache, and Live from the API server.
	Client client.Client
	Live   client.Reader

	mu sync.Mutex
	// seeds has every generation that this process has seen, so that it can put back one that is removed while in use.
	seeds map[string][]byte
}

// Current returns the generation for a new claim. The Secret has it by then.
func (k *Keys) Current(ctx context.Context) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, reader := range []client.Reader{k.Client, k.Live} {
		secret, err := k.read(ctx, reader)
		if current := currentOf(secret); err == nil && current != "" {
			return current, nil
		}
	}

	secret, err := k.read(ctx, k.Live)
	if err != nil {
		return "", err
	}
	// A random name cannot be mistaken for one from a Secret that was lost.
	generation := strings.ToLower(rand.Text()[:10])
	secret.Data[generation] = []byte(rand.Text() + rand.Text())
	secret.Data[currentEntry] = []byte(generation)
	if err := k.Client.Update(ctx, secret); err != nil {
		return "", err
	}
	k.seeds[generation] = secret.Data[generation]
	return generation, nil
}

func currentOf(secret *corev1.Secret) string {
	current := string(secret.Data[currentEntry])
	if len(secret.Data[current]) == 0 {
		return ""
	}
	return current
}

// read remembers each seed that is new. The lock must be held.
func (k *Keys) read(ctx context.Context, reader client.Reader) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: v1alpha1.AgentKeysSecret}, secret); err != nil {
		return secret, fmt.Errorf("read the agents' keys, whose Secret `nebula install` creates: %w", err)
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	if k.seeds == nil {
		k.seeds = map[string][]byte{}
	}
	for generation, seed := range secret.Data {
		if generation != currentEntry && k.seeds[generation] == nil {
			k.seeds[generation] = seed
		}
	}
	return secret, nil
}

// Signer returns the key of the claim with that Key().
func (k *Keys) Signer(ctx context.Context, generation string, claim types.UID) (ssh.Signer, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.seeds[generation] == nil {
		if _, err := k.read(ctx, k.Live); err != nil {
			return nil, err
		}
	}
	if k.seeds[generation] == nil {
		return nil, fmt.Errorf("%w %s", ErrKeyLost, generation)
	}
	seed, err := hkdf.Key(sha256.New, k.seeds[generation], nil, "manager "+string(claim), ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed))
}

// PublicKey returns the line of authorized_keys that goes into the claim's launch.
func (k *Keys) PublicKey(ctx context.Context, generation string, claim types.UID) (string, error) {
	signer, err := k.Signer(ctx, generation, claim)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), nil
}

// SyncLoop returns a loop that keeps the Secret in step with the claims that use it.
func (k *Keys) SyncLoop(clock clock.Clock, interval time.Duration) manager.RunnableFunc {
	return func(ctx context.Context) error {
		waits.Every(ctx, clock, interval, func(ctx context.Context) {
			if err := k.syncSecret(ctx); kube.IgnoreStale(err) != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "The Secret with the agents' keys was not brought up to date")
			}
		})
		return nil
	}
}

// syncSecret leaves in the Secret exactly the current generation and those that claims use. It undoes an edit of any of them.
func (k *Keys) syncSecret(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.seeds) == 0 {
		return nil
	}
	secret, err := k.read(ctx, k.Client)
	if err != nil {
		return err
	}
	wanted := map[string][]byte{}
	if current := currentOf(secret); current != "" {
		wanted[currentEntry] = []byte(current)
		wanted[current] = k.seeds[current]
	}
	used, err := k.inUse(ctx)
	if err != nil {
		return err
	}
	maps.Copy(wanted, used)
	if equality.Semantic.DeepEqual(wanted, secret.Data) {
		return nil
	}
	secret.Data = wanted
	return k.Client.Update(ctx, secret)
}

func (k *Keys) inUse(ctx context.Context) (map[string][]byte, error) {
	used := map[string][]byte{}
	for generation, seed := range k.seeds {
		var claims v1alpha1.NodeClaimList
		users := client.MatchingFields{lifecycle.KeyGenerationField: generation}
		if err := k.Client.List(ctx, &claims, users, client.Limit(1), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		if len(claims.Items) > 0 {
			used[generation] = seed
		}
	}
	return used, nil
}
