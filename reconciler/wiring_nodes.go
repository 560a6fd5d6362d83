package reconciler

import (
	"context"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/reconciler/internal/servingcert"
	"github.com/nebula-gitops/nebula/reconciler/internal/vnode"
)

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
