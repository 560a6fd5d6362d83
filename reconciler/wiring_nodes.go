package reconciler

import (
	"context"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/capacity"
	"github.com/nebula-gitops/nebula/reconciler/internal/images"
	"github.com/nebula-gitops/nebula/reconciler/internal/placement"
	"github.com/nebula-gitops/nebula/reconciler/internal/relay"
	"github.com/nebula-gitops/nebula/reconciler/internal/services"
	"github.com/nebula-gitops/nebula/reconciler/internal/servingcert"
	"github.com/nebula-gitops/nebula/reconciler/internal/vnode"
	"github.com/nebula-gitops/nebula/reconciler/internal/workloads"
)

// addPlacement adds the sizing of the Nodes too, which placement asks for room.
func (w *wiring) addPlacement(context.Context) error {
	nodeCapacity := &capacity.Controller{
		Client:      w.cached,
		Live:        w.live,
		Pods:        w.pods,
		Writer:      w.podWriter,
		Floor:       w.Nodes.IdleCapacity,
		Clock:       w.Clock,
		ShrinkAfter: w.Timing.Shrink,
		Recheck:     w.Timing.Recheck,
	}
	if err := nodeCapacity.SetupWithManager(w.mgr); err != nil {
		return err
	}
	finder, err := workloads.NewCachedFinder(w.mgr, w.live, w.CostLabels, w.Clock)
	if err != nil {
		return err
	}
	controller := &placement.Controller{
		Client:         w.cached,
		Live:           w.live,
		Pods:           w.pods,
		Writer:         w.podWriter,
		Catalog:        w.catalog,
		Providers:      w.providers,
		Pollers:        w.pollers,
		Workloads:      finder,
		Capacity:       nodeCapacity,
		Images:         images.NewResolver(w.Clock),
		Keys:           w.keys,
		Relays:         w.relays,
		Volumes:        w.volumes,
		MakesRelays:    w.relayTemplate.Image != "",
		Ledger:         w.Ledger,
		Events:         w.events,
		Quota:          w.tracker,
		Blocklist:      w.blocklist,
		CrashLoops:     w.crashLoops,
		Backoff:        w.backoff,
		Waiting:        placement.NewWaiting(w.events, w.Metrics, w.Clock),
		ManagerID:      w.managerID,
		ManagerStarted: w.Clock.Now(),
		CostLabels:     w.CostLabels,
		Clock:          w.Clock,
		Recheck:        w.Timing.Recheck,
	}
	return controller.SetupWithManager(w.mgr)
}

func (w *wiring) addVirtualNodes(context.Context) error {
	nodes := &vnode.NodeController{
		Client:         w.cached,
		Live:           w.live,
		Clientset:      w.clientset,
		Providers:      w.providers,
		KubeletAddress: w.Endpoints.kubeletAddress(),
		Events:         w.events,
		Clock:          w.Clock,
		Recheck:        w.Timing.Recheck,
	}
	if err := nodes.SetupWithManager(w.mgr); err != nil {
		return err
	}
	if err := w.start(&vnode.SettingsPublisher{Client: w.cached, Providers: w.providers, AgentSHA256: w.AgentSHA256, Clock: w.Clock}); err != nil {
		return err
	}
	statuses := &vnode.StatusController{
		Pods:           w.pods,
		Writer:         w.podWriter,
		Relays:         w.relays,
		Live:           w.live,
		HasMachine:     w.tracker.HasMachineOrOrphan,
		Events:         w.events,
		ReadyTime:      vnode.NewReadyTime(w.Metrics),
		Clock:          w.Clock,
		ManagerStarted: w.Clock.Now(),
		BindTimeout:    w.Timing.Bind,
		Recheck:        w.Timing.Recheck,
	}
	if err := statuses.SetupWithManager(w.mgr); err != nil {
		return err
	}
	renewer := &servingcert.Renewer{
		Clientset:  w.clientset,
		Signer:     w.Nodes.Signer,
		Node:       v1alpha1.NodeName(w.providerNames()[0]),
		IP:         w.Endpoints.nodeIP,
		SelfSigned: w.Endpoints.certificate,
		Clock:      w.Clock,
	}
	return w.start(renewer, &vnode.Kubelet{
		Listener:    w.Endpoints.kubelet,
		Certificate: renewer.Certificate,
		Clientset:   w.clientset,
		Pods:        w.pods,
		Live:        w.live,
		Install:     w.installID,
		Runtimes:    w.runtimes,
		Tails:       w.tails,
		Clock:       w.Clock,
	})
}

// addServing adds what puts Pods behind Services.
func (w *wiring) addServing(context.Context) error {
	relays := &relay.Controller{
		Client:   w.cached,
		Pods:     w.pods,
		Relays:   w.relays,
		Keys:     w.keys,
		Template: w.relayTemplate,
		Events:   w.events,
		Clock:    w.Clock,
		Recheck:  w.Timing.Recheck,
	}
	if err := relays.SetupWithManager(w.mgr); err != nil {
		return err
	}
	warner := &services.Controller{Client: w.cached, Pods: w.pods, Events: w.events, Clock: w.Clock, Recheck: w.Timing.Recheck}
	return warner.SetupWithManager(w.mgr)
}
