package vnode

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// settingsInterval can be short, as a look that finds no change makes no call.
const settingsInterval = time.Second

// SettingsPublisher shows on each virtual Node what its provider's settings give an instance: which disk
// and address, and whether the agent. Commands and admission go by that, and so need no access to the provider's Secret.
type SettingsPublisher struct {
	// Client reads from the cache.
	Client    client.Client
	Providers map[string]providers.Provider
	// AgentSHA256 is that of the agent that clouds run.
	AgentSHA256 string
	Clock       clock.Clock
}

// Start follows the providers' settings until the context ends.
func (p *SettingsPublisher) Start(ctx context.Context) error {
	waits.Every(ctx, p.Clock, settingsInterval, func(ctx context.Context) {
		for name, provider := range p.Providers {
			if err := p.publish(ctx, provider); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "The provider's settings were not written to its Node", "provider", name)
			}
		}
	})
	return nil
}

func (p *SettingsPublisher) publish(ctx context.Context, provider providers.Provider) error {
	var node corev1.Node
	if err := p.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.NodeName(provider.Name())}, &node); err != nil {
		return client.IgnoreNotFound(err)
	}

	before := node.DeepCopy()
	if extras := providers.ExtrasOf(provider); extras.Known() {
		// Extras always have a JSON form.
		text, _ := json.Marshal(extras)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.ExtrasAnnotation, string(text))
	}
	if _, needsSetUp := provider.(providers.AgentChecker); needsSetUp {
		kube.Annotate(&node.ObjectMeta, v1alpha1.AgentChecksumAnnotation, p.AgentSHA256)
	}
	switch why, sure := providers.WhyNoAgent(provider); {
	case !sure:
	case why == "":
		delete(node.Annotations, v1alpha1.NoAgentAnnotation)
	default:
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.NoAgentAnnotation, why)
	}

	if maps.Equal(before.Annotations, node.Annotations) {
		return nil
	}
	return client.IgnoreNotFound(p.Client.Patch(ctx, &node, client.MergeFrom(before)))
}
