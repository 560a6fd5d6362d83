package chaos_test

import (
	"encoding/pem"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/reconciler/admission"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/rig"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// world is a real control plane and a real forge, the clouds, and what was done to them.
type world struct {
	*check.T
	clouds     clouds
	api, forge *proxy
	repository *stack.Repository
	manager    *stack.Manager
	journal    string
	// receipts is a file with a copy of what Pods have written to volumes.
	receipts     string
	volumeWrites volumeWrites
	census       census
	kubelet      *kubelet
	// serverPort is the one that every Pod declares that has a relay.
	serverPort int32
	// snapshot is nil unless a restore of etcd is to come.
	snapshot *snapshot
	// revived has what the test had deleted, and the last restore has brought back.
	revived []client.Object
	// billReads has what the ledger held of the bills after each manager that read them.
	billReads []map[string]catalog.Money

	dice         *rand.Rand
	work, faults deck
	volumeFaults deck
	// waiting has the ambushes that were drawn, and have yet to strike.
	waiting     map[string]bool
	aims        deck
	hidden      spell
	deployments []*appsv1.Deployment
	done        map[string]int
	deeds
}

func newWorld(t *testing.T, seed uint64) *world {
	s, err := stack.New()
	if err == nil {
		t.Cleanup(func() { _ = s.Stop() })
		err = s.StartControlPlane(t.Context(), stack.Flags{})
	}
	if err != nil {
		t.Fatal(err)
	}
	w := &world{
		T: check.New(t, s), clouds: startClouds(t), journal: filepath.Join(t.TempDir(), "journal"),
		dice: rand.New(rand.NewPCG(seed, 0)), done: map[string]int{},
		deeds:    deeds{doomed: map[string]time.Time{}, preempted: map[string]bool{}, stripped: map[string]bool{}, groupOf: map[string]*group{}},
		waiting:  map[string]bool{},
		receipts: filepath.Join(t.TempDir(), "receipts"),
	}
	w.serverPort = startServer(t)
	w.kubelet = startKubelet(t, w.Client)
	w.install()
	w.addRetainClass()
	w.addSource()
	w.Env = w.clouds.env()
	self, err := os.Executable()
	w.OK(err)
	w.manager, err = s.StartManager(t.Context(), self, rig.Command,
		"--data-dir="+s.DataDir(), "--clouds="+w.clouds.toFake.url, "--proxy="+w.api.url, "--accrue=2s", "--image="+stack.Image)
	t.Cleanup(func() {
		if w.manager.Kill(); t.Failed() {
			t.Log("the end of the last manager's log:\n" + w.manager.Tail())
		}
	})
	w.OK(err)
	w.OK(w.repository.AwaitApplied(t.Context(), w.editPools(false)))
	w.work.cards = slices.Concat(w.workCards(), w.volumeWorkCards())
	w.faults.cards = w.faultCards()
	w.volumeFaults.cards = w.volumeFaultCards()
	w.aims.cards = w.aimCards()
	return w
}

// install keeps admission up while the manager is down, as its own Deployment does.
func (w *world) install() {
	config, err := clusters.InstallStandalone(w.Context(), w.Client, w.Config)
	w.OK(err)
	transport, err := rest.TransportFor(config)
	w.OK(err)
	w.api = newProxy(w.T.T, forwardTo(w.Config.Host, w.census.takeIn(w.Client, w.kubelet.guard(w.volumeWrites.countIn(transport)))))
	gate := httptest.NewTLSServer(admission.NewCluster(w.Client, w.Client).Routes())
	w.Cleanup(gate.Close)
	w.OK(clusters.PointWebhook(w.Context(), w.Client, gate.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gate.Certificate().Raw})))
}

func (w *world) addSource() {
	forge, err := w.StartGitea(w.Context())
	w.OK(err)
	w.forge = newProxy(w.T.T, forwardTo(forge.URL, http.DefaultTransport))
	w.repository, err = forge.CreateRepository(w.Context(), "fleet", true)
	w.OK(err)
	source, err := w.repository.Source(w.Context(), "")
	w.OK(err)
	source.Spec.URL, source.Spec.Interval.Duration = strings.Replace(source.Spec.URL, forge.URL, w.forge.url, 1), time.Second
	w.Create(source)
}
