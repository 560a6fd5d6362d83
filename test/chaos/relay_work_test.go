package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// startServer returns the port of one server for all Pods. Their agents are processes on this host, and all look for it at one address.
func startServer(t *testing.T) int32 {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", protocol.PodHost+":0")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}}
	server.Start()
	t.Cleanup(server.Close)
	return int32(listener.Addr().(*net.TCPAddr).Port)
}

func hasPort(pod *corev1.Pod) bool { return len(pod.Spec.Containers[0].Ports) > 0 }

// call sends one request through the relay at an address, and so through its machine's agent.
func (w *world) call(ip string, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	_, err := stack.Get(ctx, stack.Insecure(), fmt.Sprintf("http://%s:%d", ip, w.serverPort))
	return err
}

// callRelays returns how many have answered.
func (w *world) callRelays() int {
	answered := 0
	for _, relay := range w.kubelet.relays() {
		if w.call(relay.ip, 100*time.Millisecond) == nil {
			answered++
		}
	}
	return answered
}

// loseRelay has a relay evicted by its node, or deleted.
func (w *world) loseRelay() {
	n := w.dice.Int()
	evict := w.dice.IntN(2) == 0
	var list corev1.PodList
	w.OK(w.Client.List(w.Context(), &list, ofRelays()...))
	if len(list.Items) == 0 {
		return
	}

	w.done["lost relay"]++
	relay := &list.Items[n%len(list.Items)]
	if !evict {
		w.remove(relay)
		return
	}
	evicted := client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Failed", "reason": "Evicted"}}`))
	w.OK(client.IgnoreNotFound(w.Client.Status().Patch(w.Context(), relay, evicted)))
}

// togglePolicy makes or deletes a NetworkPolicy that denies all traffic to the Pods. Nothing here enforces its mirrors.
func (w *world) togglePolicy() {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: w.Meta("deny")}
	if w.isClosed() {
		w.Delete(policy)
		return
	}
	w.Create(policy)
}

func (w *world) isClosed() bool {
	err := w.Refresh(&networkingv1.NetworkPolicy{ObjectMeta: w.Meta("deny")})
	w.OK(client.IgnoreNotFound(err))
	return err == nil
}

// allServe wants each Pod with a port to show the address of its own relay, and to answer there. Each mirror must be up to date.
func (w *world) allServe() error {
	podAt := map[string]string{}
	for _, relay := range w.kubelet.relays() {
		podAt[relay.ip] = relay.pod
	}
	var failures []error
	for _, pod := range unfinished(w.Pods()) {
		if !hasPort(&pod) {
			continue
		}
		if !strings.HasSuffix(podAt[pod.Status.PodIP], string(pod.UID)) {
			return fmt.Errorf("the Pod %s has the address %q, and the relays are %v", pod.Name, pod.Status.PodIP, podAt)
		}
		failures = append(failures, w.call(pod.Status.PodIP, 5*time.Second))
	}

	var mirrors networkingv1.NetworkPolicyList
	w.OK(w.Client.List(w.Context(), &mirrors, ofRelays()...))
	closed := w.isClosed()
	for _, mirror := range mirrors.Items {
		failures = append(failures, check.Want((len(mirror.Spec.Ingress) == 0) == closed, mirror))
	}
	return errors.Join(failures...)
}

func (w *world) relaysGone() error {
	var relays corev1.PodList
	var keys corev1.SecretList
	var mirrors networkingv1.NetworkPolicyList
	for _, list := range []client.ObjectList{&relays, &keys, &mirrors} {
		w.OK(w.Client.List(w.Context(), list, ofRelays()...))
	}
	return errors.Join(none(relays.Items), check.Want(len(keys.Items) == 0, keys.Items), check.Want(len(mirrors.Items) == 0, mirrors.Items))
}
