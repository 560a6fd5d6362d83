package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const managerContainer = "manager"

// errReported means that a command has failed in the manager's Pod, and has printed why.
var errReported = errors.New("the command has failed in the manager's Pod")

// ledgerFlags say where the ledger is: in a folder, or else in the manager's Pod.
type ledgerFlags struct {
	cluster clusterFlags
	dataDir string
	// container returns the one that a command is to run in.
	container func(context.Context, corev1client.PodInterface) (podContainer, error)
}

// podContainer names a container of the manager's Pod.
type podContainer struct {
	pod  string
	name string
}

func newLedgerFlags(cmd *cobra.Command, cluster clusterFlags) *ledgerFlags {
	f := &ledgerFlags{cluster: cluster, container: findManager}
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
	// The root's flags, such as --context, are about this side, and so are these two.
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "data-dir" && flag.Name != "image" {
			command = append(command, asArguments(flag)...)
		}
	})

	streams := remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: cmd.ErrOrStderr()}
	err := f.execInManager(cmd.Context(), append(command, args...), streams)
	if exit, exited := errors.AsType[exec.CodeExitError](err); exited && exit.Code == 1 {
		return errReported
	}
	if err != nil {
		return fmt.Errorf("with no --data-dir, the command runs in the manager's Pod: %w", err)
	}
	return nil
}

// capture runs another nebula command where the ledger is. Its error has that command's own message.
func (f *ledgerFlags) capture(ctx context.Context, stdout io.Writer, args ...string) error {
	var stderr strings.Builder
	if !f.isRemote() {
		root := rootCommand(clock.RealClock{})
		root.SetArgs(slices.Concat(args, f.cluster.arguments(), []string{"--data-dir=" + f.dataDir}))
		root.SetOut(stdout)
		root.SetErr(&stderr)
		return root.ExecuteContext(ctx)
	}

	err := f.execInManager(ctx, append([]string{"nebula"}, args...), remotecommand.StreamOptions{Stdout: stdout, Stderr: &stderr})
	if _, message, said := strings.Cut(stderr.String(), "nebula: "); said && err != nil {
		return errors.New(strings.TrimSpace(message))
	}
	return err
}

// query is capture for a command that prints JSON.
func query[Result any](ctx context.Context, ledger *ledgerFlags, args ...string) (Result, error) {
	var result Result
	var output bytes.Buffer
	if err := ledger.capture(ctx, &output, append(args, "--output=json")...); err != nil {
		return result, err
	}
	err := json.Unmarshal(output.Bytes(), &result)
	return result, err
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
func (f *ledgerFlags) execInManager(ctx context.Context, command []string, streams remotecommand.StreamOptions) error {
	config, err := f.cluster.config()
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	container, err := f.container(ctx, core.Pods(v1alpha1.Namespace))
	if err != nil {
		return err
	}

	options := &corev1.PodExecOptions{Container: container.name, Command: command, Stdin: streams.Stdin != nil, Stdout: true, Stderr: true}
	address := core.RESTClient().Post().Namespace(v1alpha1.Namespace).Resource("pods").Name(container.pod).SubResource("exec").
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

// findManager returns the manager's own container.
func findManager(ctx context.Context, pods corev1client.PodInterface) (podContainer, error) {
	pod, err := findManagerPod(ctx, pods, "status.phase=Running")
	return podContainer{pod: pod.Name, name: managerContainer}, err
}

func findManagerPod(ctx context.Context, pods corev1client.PodInterface, fields string) (corev1.Pod, error) {
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=nebula-manager", FieldSelector: fields})
	if err != nil {
		return corev1.Pod{}, err
	}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			return pod, nil
		}
	}
	return corev1.Pod{}, fmt.Errorf("%s has no such Pod running: wait for it, or give the --data-dir of a standalone manager", v1alpha1.Namespace)
}
