package chaos_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// kubelet stands for a real node, which would need root. It runs the real relay for each relay's Pod,
// at a loopback address of its own, and writes that Pod's status.
type kubelet struct {
	cluster client.Client
	dir     string

	mu sync.Mutex
	// running goes by the UID of the relay's Pod.
	running map[types.UID]*runningRelay
	seen    relayEvidence
}

type runningRelay struct {
	dir string
	ip  string
	// pod is the namespace, the name and the UID of the Pod that it stands for.
	pod  string
	stop func()
}

func startKubelet(t *testing.T, cluster client.Client) *kubelet {
	k := &kubelet{cluster: cluster, dir: t.TempDir(), running: map[types.UID]*runningRelay{}}
	k.seen.relayRan = map[types.UID]time.Time{}
	var loop sync.WaitGroup
	loop.Go(func() { wait.UntilWithContext(t.Context(), k.sync, 200*time.Millisecond) })
	t.Cleanup(loop.Wait)
	return k
}

func ofRelays() []client.ListOption {
	return []client.ListOption{client.InNamespace(v1alpha1.Namespace), client.HasLabels{v1alpha1.RelayClaimLabel}}
}

// sync leaves what fails to its next pass, as the API server is often down.
func (k *kubelet) sync(ctx context.Context) {
	var list corev1.PodList
	if err := k.cluster.List(ctx, &list, ofRelays()...); err != nil {
		return
	}

	unwanted := k.relays()
	for _, pod := range list.Items {
		if pod.Status.Phase != corev1.PodFailed {
			delete(unwanted, pod.UID)
			_ = k.syncPod(ctx, &pod)
		}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	for uid, running := range unwanted {
		running.stop()
		delete(k.running, uid)
	}
}

func (k *kubelet) syncPod(ctx context.Context, pod *corev1.Pod) error {
	if k.relays()[pod.UID] == nil {
		if err := k.start(ctx, pod); err != nil {
			return err
		}
	}
	running := k.relays()[pod.UID]
	if err := running.project(relay.TargetFile, []byte(pod.Annotations[v1alpha1.RelayTargetAnnotation])); err != nil {
		return err
	}

	status := corev1.PodStatus{
		Phase:      corev1.PodRunning,
		PodIP:      running.ip,
		PodIPs:     []corev1.PodIP{{IP: running.ip}},
		QOSClass:   pod.Status.QOSClass,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: running.probe(ctx)}},
	}
	isShown := pod.Status.PodIP == running.ip && len(pod.Status.Conditions) > 0 && equality.Semantic.DeepEqual(pod.Status.Conditions[0], status.Conditions[0])
	if isShown {
		return nil
	}
	pod.Status = status
	return k.cluster.Status().Update(ctx, pod)
}

// start fails until the relay's Secret exists.
func (k *kubelet) start(ctx context.Context, pod *corev1.Pod) error {
	var key corev1.Secret
	name := pod.Spec.Volumes[0].Projected.Sources[0].Secret.Name
	if err := k.cluster.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &key); err != nil {
		return err
	}
	running := &runningRelay{dir: filepath.Join(k.dir, string(pod.UID)), ip: host.LoopbackIP(), pod: pod.Annotations[v1alpha1.RelayPodAnnotation]}
	err := os.MkdirAll(running.dir, 0o700)
	for file, content := range key.Data {
		err = errors.Join(err, running.project(file, content))
	}
	if err != nil {
		return err
	}

	ctx, running.stop = context.WithCancel(ctx)
	go relay.Relay{Dir: running.dir, Host: running.ip, Patience: 4 * time.Second, Log: slog.New(slog.DiscardHandler)}.Run(ctx)

	k.mu.Lock()
	defer k.mu.Unlock()
	k.running[pod.UID] = running
	claim := types.UID(pod.Labels[v1alpha1.RelayClaimLabel])
	if k.seen.relayRan[claim].IsZero() {
		k.seen.relayRan[claim] = time.Now()
	}
	return nil
}

func (k *kubelet) relays() map[types.UID]*runningRelay {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.running)
}

// project replaces a file in one step, as a kubelet does.
func (r *runningRelay) project(name string, content []byte) error {
	path := filepath.Join(r.dir, name)
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (r *runningRelay) probe(ctx context.Context) corev1.ConditionStatus {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(r.ip, strconv.Itoa(relay.ReadyPort)))
	if err != nil {
		return corev1.ConditionFalse
	}
	_ = connection.Close()
	return corev1.ConditionTrue
}
