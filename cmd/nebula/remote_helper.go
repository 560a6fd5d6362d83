package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

const (
	// idleName is the hidden command that keeps a helper container running.
	idleName = "idle"
	// helperLifetime is far more than a restore takes. The helper then ends by itself, so an interrupted command leaves nothing to clean up.
	helperLifetime     = time.Hour
	helperStartTimeout = 3 * time.Minute
)

func idleCommand() *cobra.Command {
	return &cobra.Command{
		Use:    idleName,
		Hidden: true,
		Args:   cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			select {
			case <-cmd.Context().Done():
			case <-time.After(helperLifetime):
			}
		},
	}
}

// reachVolume returns a container that has the ledger's volume. A manager that refuses its ledger does not stay up,
// so beside one that is not ready, or for another image, it adds an ephemeral container to the manager's Pod.
func reachVolume(ctx context.Context, pods corev1client.PodInterface, image string) (podContainer, error) {
	var container podContainer
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := findManagerPod(ctx, pods, "spec.nodeName!=,status.phase!=Failed,status.phase!=Succeeded")
		container = podContainer{pod: pod.Name, name: managerContainer}
		ready := slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return status.Name == managerContainer && status.Ready
		})
		if err != nil || ready && image == "" {
			return err
		}

		helper := newHelper(&pod, image)
		container.name = helper.Name
		pod.Spec.EphemeralContainers = append(pod.Spec.EphemeralContainers, helper)
		_, err = pods.UpdateEphemeralContainers(ctx, pod.Name, &pod, metav1.UpdateOptions{})
		return err
	})
	if err != nil || container.name == managerContainer {
		return container, err
	}
	return container, awaitHelper(ctx, pods, container)
}

func newHelper(pod *corev1.Pod, image string) corev1.EphemeralContainer {
	at := slices.IndexFunc(pod.Spec.Containers, func(container corev1.Container) bool { return container.Name == managerContainer })
	manager := pod.Spec.Containers[max(at, 0)]
	return corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon{
		Name:            "restore-" + rand.String(5),
		Image:           cmp.Or(image, manager.Image),
		Args:            []string{idleName},
		Env:             manager.Env,
		VolumeMounts:    manager.VolumeMounts,
		SecurityContext: manager.SecurityContext,
	}}
}

func awaitHelper(ctx context.Context, pods corev1client.PodInterface, helper podContainer) error {
	var state corev1.ContainerState
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, helperStartTimeout, true, func(ctx context.Context) (bool, error) {
		pod, err := pods.Get(ctx, helper.pod, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		for _, status := range pod.Status.EphemeralContainerStatuses {
			if status.Name == helper.name {
				state = status.State
			}
		}
		return state.Running != nil || state.Terminated != nil, nil
	})
	switch {
	case state.Terminated != nil:
		return fmt.Errorf("its container %s has ended at once, as an older release does: name this version's image with --image", helper.name)
	case err != nil && state.Waiting != nil:
		return fmt.Errorf("its container %s has not started: %s: %s", helper.name, state.Waiting.Reason, state.Waiting.Message)
	default:
		return err
	}
}
