package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/aws"
	"github.com/nebula-gitops/nebula/providers/fake"
	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/providers/modal"
	"github.com/nebula-gitops/nebula/providers/runpod"
)

// superviseName is the hidden command with which the local provider starts each instance.
const superviseName = "supervise-local"

func providerNames() []string {
	return []string{modal.Name, runpod.Name, aws.Name, local.Name, fake.Name}
}

// providersFlag adds the required flag --providers.
func providersFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringSliceVar(names, "providers", nil, "the providers to use: "+strings.Join(providerNames(), ", "))
	_ = cmd.MarkFlagRequired("providers")
	_ = cmd.RegisterFlagCompletionFunc("providers", cobra.FixedCompletions(providerNames(), cobra.ShellCompDirectiveNoFileComp))
}

// localHost is what providers need of the host that this program runs on. Only the manager, which launches, needs the agents.
type localHost struct {
	dataDir string
	// agent is the path of the one for this host's architecture.
	agent      string
	cloudAgent providers.AgentProgram
}

// newProviders returns the named providers, sorted by name. Their credentials come from
// their Secrets in the cluster, or else from the environment. The cluster may be nil.
func newProviders(names []string, host localHost, cluster client.Reader) ([]providers.Provider, error) {
	var list []providers.Provider
	for _, name := range sortedUnique(names) {
		provider, err := newProvider(name, host, providerSecret(cluster, name))
		if err != nil {
			return nil, fmt.Errorf("--providers: %w", err)
		}
		list = append(list, provider)
	}
	return list, nil
}

func sortedUnique(names []string) []string {
	sorted := slices.Sorted(slices.Values(names))
	return slices.Compact(sorted)
}

// providerSecret returns a function that reads the Secret nebula-<provider>.
// The data is empty if there is no such Secret, or no cluster.
func providerSecret(cluster client.Reader, provider string) providers.Secret {
	return func(ctx context.Context) (map[string][]byte, error) {
		if cluster == nil {
			return nil, nil
		}

		var secret corev1.Secret
		err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "nebula-" + provider}, &secret)
		return secret.Data, client.IgnoreNotFound(err)
	}
}

func newProvider(name string, host localHost, secret providers.Secret) (providers.Provider, error) {
	agent := host.cloudAgent
	agent.DefaultURL = releasedAgentURL()

	switch name {
	case modal.Name:
		return modal.New(secret, agent, clock.RealClock{}), nil
	case runpod.Name:
		return runpod.New(secret, agent, clock.RealClock{}), nil
	case aws.Name:
		return aws.New(secret, agent, clock.RealClock{}), nil
	case fake.Name:
		return fake.New(clock.RealClock{}), nil
	case local.Name:
		return newLocalProvider(host)
	default:
		return nil, fmt.Errorf("there is no provider %q: use %s", name, strings.Join(providerNames(), ", "))
	}
}

// newLocalProvider returns a provider that runs each instance under a copy of this program.
func newLocalProvider(host localHost) (providers.Provider, error) {
	if host.dataDir == "" {
		return nil, errors.New("local keeps its instances in the manager's folder: give --data-dir")
	}
	if _, err := os.Stat(host.dataDir); err != nil {
		return nil, fmt.Errorf("local keeps its instances in the manager's --data-dir: %w", err)
	}
	root, err := filepath.Abs(filepath.Join(host.dataDir, local.Name))
	if err != nil {
		return nil, err
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	containers, err := local.ContainersFromEnv()
	if err != nil {
		return nil, err
	}
	containers.Agent = host.agent
	return local.New(root, []string{executable, superviseName}, containers, clock.RealClock{}), nil
}

func superviseCommand() *cobra.Command {
	return &cobra.Command{
		Use:    superviseName + " DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return local.Supervise(cmd.Context(), args[0], clock.RealClock{})
		},
	}
}
