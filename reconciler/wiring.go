package reconciler

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nebula-gitops/nebula/backups"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/admission"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/failover"
	"github.com/nebula-gitops/nebula/reconciler/internal/gpus"
	"github.com/nebula-gitops/nebula/reconciler/internal/link"
	"github.com/nebula-gitops/nebula/reconciler/internal/pods"
	"github.com/nebula-gitops/nebula/reconciler/internal/quota"
	"github.com/nebula-gitops/nebula/reconciler/internal/relay"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
	"github.com/nebula-gitops/nebula/reconciler/internal/volumes"
)

// wiring holds the parts that more than one controller uses, while the manager is put
// together. No controller gets this struct: each is handed only the parts that it needs.
type wiring struct {
	Options
	mgr manager.Manager
	// cached reads from the cache, and live from the API server.
	cached    client.Client
	live      client.Client
	clientset kubernetes.Interface
	events    record.EventRecorder
	// installID names the cluster, and managerID this process.
	installID string
	managerID string

	providers  map[string]providers.Provider
	runtimes   map[string]runtime.Runtimes
	keys       *link.Keys
	pollers    map[string]*cloud.Poller
	tails      *runtime.Tails
	catalog    *market.Catalog
	pods       *pods.Cache
	podWriter  pods.Writer
	lastSeen   *cloud.LastSeen
	volumes    *volumes.Provisioner
	unattached volumes.Refusals

	relays        *relay.Cache
	relayTemplate relay.Template

	backoff    failover.Backoff
	blocklist  *failover.Blocklist
	crashLoops *failover.CrashLoops
	tracker    *quota.Tracker
	quota      *quota.Controller
	gpus       *gpus.Monitor
	backups    *backups.Job
}

// wire adds every part of Nebula to the manager.
func wire(ctx context.Context, mgr manager.Manager, live client.Client, options Options) (*wiring, error) {
	w, err := newWiring(ctx, mgr, live, options)
	if err != nil {
		return nil, err
	}
	// The ledger comes first, and then spending, as the pools, the Budgets and the claims subscribe to its checks. Volumes and placement read the pollers of the claims.
	steps := []func(context.Context) error{
		w.addLedger, w.addSpending, w.addPools, w.addBudgets, w.addClaims, w.addVolumes, w.addPlacement, w.addVirtualNodes, w.addServing,
		w.addBills, w.addGit, w.addStatus,
	}
	for _, add := range steps {
		if err := add(ctx); err != nil {
			return nil, err
		}
	}
	return w, nil
}

func newWiring(ctx context.Context, mgr manager.Manager, live client.Client, options Options) (*wiring, error) {
	installID, err := kube.InstallID(ctx, live)
	if err != nil {
		return nil, err
	}
	clientset, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	// The recorder outlasts the context, so that the last passes of a shutdown can still tell their Pods.
	broadcaster := record.NewBroadcaster(record.WithContext(context.WithoutCancel(ctx)))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: clientset.CoreV1().Events("")})

	timing := options.Timing
	backoff := failover.Backoff{First: timing.Backoff, Max: timing.MaxBackoff, Stable: timing.Stable}
	lastSeen := cloud.NewLastSeen()
	w := &wiring{
		Options:    options,
		mgr:        mgr,
		cached:     mgr.GetClient(),
		live:       live,
		clientset:  clientset,
		events:     kube.InertEvents(broadcaster.NewRecorder(mgr.GetScheme(), corev1.EventSource{Component: kube.EventSource})),
		installID:  installID,
		managerID:  string(uuid.NewUUID()),
		providers:  map[string]providers.Provider{},
		runtimes:   map[string]runtime.Runtimes{},
		keys:       &link.Keys{Client: mgr.GetClient(), Live: live},
		pollers:    map[string]*cloud.Poller{},
		tails:      runtime.NewTails(options.TailDir),
		catalog:    &market.Catalog{Reader: mgr.GetClient()},
		podWriter:  pods.NewWriter(mgr.GetClient()),
		lastSeen:   lastSeen,
		unattached: volumes.NewRefusals(),
		backoff:    backoff,
		blocklist:  failover.NewBlocklist(),
		crashLoops: failover.NewCrashLoops(backoff),
		tracker:    quota.NewTracker(options.Ledger, lastSeen, options.Clock, timing.Recheck),
	}
	w.gpus = gpus.NewMonitor(w.events, options.Clock)
	for _, provider := range options.Providers {
		w.providers[provider.Name()] = provider
		w.runtimes[provider.Name()] = runtime.Runtimes{
			Direct: runtime.Direct{Provider: provider},
			Agent:  runtime.Agent{Provider: provider, Links: link.NewLinks(w.keys, options.Clock, timing.KeepAlive)},
		}
	}
	w.pods, err = pods.NewCache(ctx, mgr, w.providerNames())
	if err != nil {
		return nil, err
	}
	w.relays, err = relay.NewCache(ctx, mgr)
	if err != nil {
		return nil, err
	}
	w.relayTemplate, err = relay.ReadTemplate(ctx, live, options.Image, options.PodName)
	return w, err
}

func (w *wiring) providerNames() []string { return slices.Sorted(maps.Keys(w.providers)) }

// start adds loops that run for as long as the manager has its lease.
func (w *wiring) start(loops ...manager.Runnable) error {
	for _, loop := range loops {
		if err := w.mgr.Add(loop); err != nil {
			return err
		}
	}
	return nil
}

// addStatus serves the metrics and the probes. The manager starts each server only once its caches are filled.
func (w *wiring) addStatus(ctx context.Context) error {
	if err := addReadiness(ctx, w.Metrics, w.mgr.GetCache()); err != nil {
		return err
	}
	serveStatus, err := w.Endpoints.statusServer(w.mgr, w.Metrics)
	if err != nil {
		return err
	}
	if w.Endpoints.standalone() {
		if err := w.start(w.Endpoints.admissionServer(admission.NewCluster(w.cached, w.live))); err != nil {
			return err
		}
	}
	return w.start(serveStatus)
}
