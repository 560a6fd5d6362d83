package reconciler

import (
	"context"

	"github.com/nebula-gitops/nebula/reconciler/internal/relay"
	"github.com/nebula-gitops/nebula/reconciler/internal/services"
)

// addServing adds what puts Pods behind Services.
func (w *wiring) addServing(context.Context) error {
	relays := &relay.Controller{
		Client:   w.cached,
		Live:     w.live,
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
