package doctor

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/runtime/conditions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers/aws"
	"github.com/nebula-gitops/nebula/providers/modal"
	"github.com/nebula-gitops/nebula/providers/runpod"
)

// checkCredentials checks each provider that has a virtual Node and needs an account.
func (d *Doctor) checkCredentials(ctx context.Context) {
	for _, node := range d.nodes {
		provider := node.Labels[v1alpha1.ProviderLabel]
		literals := secretLiterals(provider)
		if literals == "" {
			continue
		}

		fix := fmt.Sprintf("kubectl -n nebula-system create secret generic nebula-%s %s", provider, literals)
		fault := d.credentialsFault(ctx, provider)
		d.record("the credentials for "+provider, fault, fix)
		// A manager that cannot sign in shows nothing of the agent or of the bill.
		if fault == nil {
			d.checkAgent(ctx, &node)
			d.checkCloudVolumes(ctx, provider)
			d.checkBill(ctx, provider)
		}
	}
}

// secretLiterals returns the kubectl flags that fill a provider's Secret. It is empty for a provider with no account.
func secretLiterals(provider string) string {
	switch provider {
	case modal.Name:
		return "--from-literal MODAL_TOKEN_ID=… --from-literal MODAL_TOKEN_SECRET=…"
	case runpod.Name:
		return "--from-literal RUNPOD_API_KEY=…"
	case aws.Name:
		return "--from-literal AWS_ACCESS_KEY_ID=… --from-literal AWS_SECRET_ACCESS_KEY=…"
	default:
		return ""
	}
}

// credentialsFault tries a provider's Secret by listing instances, which changes nothing.
func (d *Doctor) credentialsFault(ctx context.Context, name string) error {
	_, err := d.secret(ctx, "nebula-"+name)
	if apierrors.IsNotFound(err) {
		return d.missingSecretFault(ctx, name)
	}

	provider, err := d.Provider(name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, provider.Capabilities().CallTimeout)
	defer cancel()
	_, err = provider.List(ctx, "nebula-doctor")
	return err
}

// missingSecretFault allows for a manager that has the credentials in its environment. The proof is a
// Ready pool that uses only this provider. Credentials in this process's environment would prove nothing.
func (d *Doctor) missingSecretFault(ctx context.Context, name string) error {
	var pools v1alpha1.NodePoolList
	if err := d.Cluster.List(ctx, &pools); err != nil {
		return err
	}

	for _, pool := range pools.Items {
		usesOnlyThis := len(pool.Spec.Providers) == 1 && pool.Spec.Providers[0].Name == name
		if usesOnlyThis && conditions.IsReady(&pool) {
			return nil
		}
	}
	return fmt.Errorf("there is no Secret nebula-%s", name)
}

// hasSecret reports whether this process can have the same credentials as the manager.
func (d *Doctor) hasSecret(ctx context.Context, provider string) bool {
	_, err := d.secret(ctx, "nebula-"+provider)
	return err == nil
}
