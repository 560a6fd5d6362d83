package check

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// Meta names an object in the test's namespace.
func (t *T) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: t.Namespace, Name: name}
}

// Create creates objects.
func (t *T) Create(objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		t.OK(t.Client.Create(t.Ctx(), object))
	}
}

// Delete deletes an object.
func (t *T) Delete(object client.Object, options ...client.DeleteOption) {
	t.Helper()
	t.OK(t.Client.Delete(t.Ctx(), object, options...))
}

// Patch applies a JSON merge patch.
func (t *T) Patch(object client.Object, patch string) {
	t.Helper()
	t.OK(t.Client.Patch(t.Ctx(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// Refresh reads an object again. It fails the test if another object has taken the name.
func (t *T) Refresh(object client.Object) error {
	uid := object.GetUID()
	err := t.Client.Get(t.Ctx(), client.ObjectKeyFromObject(object), object)
	if err == nil && uid != "" && object.GetUID() != uid {
		t.Fatalf("%s was replaced by another object", object.GetName())
	}
	return err
}

// Gone waits until an object no longer exists.
func (t *T) Gone(object client.Object) {
	t.Helper()
	t.Until(object.GetName()+" to go", func() error {
		err := t.Refresh(object)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		return fmt.Errorf("it exists, with the finalizers %q", object.GetFinalizers())
	})
}

// Events returns the reason and the message of each of an object's Events.
func (t *T) Events(object client.Object) string {
	t.Helper()
	var list corev1.EventList
	t.OK(t.Client.List(t.Ctx(), &list, client.MatchingFields{"involvedObject.uid": string(object.GetUID())}))

	var text strings.Builder
	for _, event := range list.Items {
		text.WriteString(event.Reason + ": " + event.Message + "\n")
	}
	return text.String()
}

// Event waits until one of the object's Events contains the text.
func (t *T) Event(object client.Object, text string) {
	t.Helper()
	t.Until("the Event "+text, func() error {
		events := t.Events(object)
		return Want(strings.Contains(events, text), events)
	})
}

// AwaitNode waits for a provider's Node. A Pod would pass over a provider whose new Node is not ready.
func (t *T) AwaitNode(provider string) {
	t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.NodeName(provider)}}
	t.Until("the Node "+node.Name, func() error { return Want(t.Refresh(node) == nil && stack.InService(node), node.Spec.Taints) })
}

// ForgetLedger empties the ledger marker, so that the next manager's new ledger has no gap. A marker that is gone would count as lost.
func (t *T) ForgetLedger() {
	t.Helper()
	t.Patch(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "nebula-ledger"}}, `{"data":null}`)
}
