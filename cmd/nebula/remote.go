package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// errReported means that a command has failed in the manager's Pod, and has printed why.
var errReported = errors.New("the command has failed in the manager's Pod")

// ledgerFlags say where the ledger is: in a folder, or else in the manager's Pod.
type ledgerFlags struct {
	cluster clusterFlags
	dataDir string
}

func newLedgerFlags(cmd *cobra.Command, cluster clusterFlags) *ledgerFlags {
	f := &ledgerFlags{cluster: cluster}
	cmd.Flags().StringVar(&f.dataDir, "data-dir", os.Getenv("NEBULA_DATA_DIR"),
		"the manager's folder, which holds ledger.db; also $NEBULA_DATA_DIR; without either, the command runs in the manager's Pod")
	// Cobra fails to mark only a flag that does not exist.
	_ = cmd.MarkFlagDirname("data-dir")
	return f
}

func (f *ledgerFlags) isRemote() bool { return f.dataDir == "" }

// forward runs a command in the manager's Pod, with the flags that it was given here. A flag among the arguments takes the place of such a one.
func (f *ledgerFlags) forward(cmd *cobra.Command, stdout io.Writer, args ...string) error {
	return f.forwardWithInput(cmd, nil, stdout, args...)
}

// forwardWithInput is forward with a standard input, which may be nil.
func (f *ledgerFlags) forwardWithInput(cmd *cobra.Command, stdin io.Reader, stdout io.Writer, args ...string) error {
	command := []string{"nebula"}
	for parent := cmd; parent.HasParent(); parent = parent.Parent() {
		command = slices.Insert(command, 1, parent.Name())
	}
	// The root's flags, such as --context, are about this side.
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "data-dir" {
			command = append(command, asArguments(flag)...)
		}
	})

	streams := remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: cmd.ErrOrStderr()}
	err := f.cluster.execInManager(cmd.Context(), append(command, args...), streams)
	if exit, exited := errors.AsType[exec.CodeExitError](err); exited && exit.Code == 1 {
		return errReported
	}
	if err != nil {
		return fmt.Errorf("with no --data-dir, the command runs in the manager's Pod: %w", err)
	}
	return nil
}

// asArguments returns what sets a flag to the value that it has.
func asArguments(flag *pflag.Flag) []string {
	prefix := "--" + flag.Name + "="
	list, isList := flag.Value.(pflag.SliceValue)
	if !isList {
		return []string{prefix + flag.Value.String()}
	}
	if len(list.GetSlice()) == 0 {
		return []string{prefix}
	}
	var arguments []string
	for _, value := range list.GetSlice() {
		arguments = append(arguments, prefix+value)
	}
	return arguments
}

// execInManager is kubectl exec.
func (f clusterFlags) execInManager(ctx context.Context, command []string, streams remotecommand.StreamOptions) error {
	config, err := f.config()
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	pod, err := findManager(ctx, core)
	if err != nil {
		return err
	}

	options := &corev1.PodExecOptions{Container: "manager", Command: command, Stdin: streams.Stdin != nil, Stdout: true, Stderr: true}
	address := core.RESTClient().Post().Namespace(v1alpha1.Namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	overWebSocket, webSocketErr := remotecommand.NewWebSocketExecutor(config, http.MethodGet, address.String())
	overSPDY, spdyErr := remotecommand.NewSPDYExecutor(config, http.MethodPost, address)
	if err := errors.Join(webSocketErr, spdyErr); err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(overWebSocket, overSPDY, httpstream.IsUpgradeFailure)
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, streams)
}

// findManager returns the name of the manager's Pod.
func findManager(ctx context.Context, core corev1client.PodsGetter) (string, error) {
	running := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=nebula-manager", FieldSelector: "status.phase=Running"}
	pods, err := core.Pods(v1alpha1.Namespace).List(ctx, running)
	if err != nil {
		return "", err
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			return pod.Name, nil
		}
	}
	return "", fmt.Errorf("%s has no such Pod running: wait for it, or give the --data-dir of a standalone manager", v1alpha1.Namespace)
}
