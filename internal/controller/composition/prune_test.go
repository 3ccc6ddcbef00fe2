package composition

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply/live"
	"sluice.dev/sluice/internal/plan"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

// copyOf hand-makes a ConfigMap with all the metadata of a managed one.
func (w *world) copyOf(managed *corev1.ConfigMap, name string) {
	w.t.Helper()
	imitation := managed.DeepCopy()
	imitation.Name, imitation.UID, imitation.ResourceVersion = name, "", ""
	w.Create(imitation)
}

func (w *world) expectNoDeletes() {
	w.t.Helper()
	for _, resource := range []string{"configmaps", "persistentvolumeclaims"} {
		if deletes := w.seen(resource, http.MethodDelete); len(deletes) > 0 {
			w.t.Errorf("want no deletes, got %v", deletes)
		}
	}
}

func TestEmptyOutputIsBlockedUnlessAllowedAndImitationsSurviveEveryPrune(t *testing.T) {
	w := newWorld(t)
	name := w.synthesizer(`[ -n "$EMPTY" ] && { ` + printing() + "\nexit; }\n" + printing(configMap("a", "1"), configMap("b", "1"), configMap("c", "1")))
	w.put("app", using(name))
	w.ready()
	w.copyOf(w.expectValue("a", "1"), "x")

	w.put("app", func(c *v1.Composition) { c.Spec.SynthesisEnv = []v1.SynthesisEnvVar{{Name: "EMPTY", Value: "yes"}} })
	if blocked := w.await("app", v1.CompositionBlocked, "spec.allowEmpty").Status.Blocked; blocked.Reason != v1.BlockEmptyOutput {
		t.Errorf("blocked by %+v", blocked)
	}
	w.set("a", "value", "drifted")
	w.awaitValue("a", "1")
	w.expectNoDeletes()

	w.put("app", func(c *v1.Composition) { c.Spec.AllowEmpty = true })
	w.ready()
	w.expectAbsent("a", "b", "c")
	w.deleteComposition("app")
	kubetest.AwaitGone[v1.Composition](w.Env, "app")
	w.expectValue("x", "1")
}

func TestObjectMadeAgainUnderAManagedNameIsNotPruned(t *testing.T) {
	w := newWorld(t)
	w.deploy(configMap("a", "1"), configMap("b", "1"))
	w.ready()
	w.put("app", func(c *v1.Composition) { c.Spec.Suspend = true })
	w.await("app", v1.CompositionSuspended)
	original := w.expectValue("b", "1")
	w.delete(original.DeepCopy())
	w.copyOf(original, "b")
	w.deleteComposition("app")
	kubetest.AwaitGone[v1.Composition](w.Env, "app")
	w.expectAbsent("a")
	w.expectValue("b", "1")
}

func TestRefusedDeleteIsRememberedAcrossARestartAndLaterPlans(t *testing.T) {
	w := newWorld(t)
	w.deploy(configMap("a", "1"), configMap("b", "1"))
	w.ready()
	w.refuse(http.MethodDelete, "configmaps/b")
	w.deploy(configMap("a", "1"))
	w.await("app", v1.CompositionReconciling, "/b: deleting it", "refused by the test")
	w.deploy(configMap("a", "2"))
	w.expectChanges(w.await("app", v1.CompositionReconciling, "refused by the test"), "update a", "delete b")
	w.stop()
	w.intercept(nil)
	w.start()
	w.ready()
	w.expectAbsent("b")
}

func TestObjectCreatedJustBeforeACrashIsPrunedLater(t *testing.T) {
	w := newWorld(t)
	var crashed atomic.Bool
	w.intercept(func(request *http.Request, send func() error) error {
		if crashed.Load() {
			return errors.New("crashed")
		}
		err := send()
		if request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "configmaps/a") {
			crashed.Store(true)
			return errors.New("crashed")
		}
		return err
	})
	w.deploy(configMap("a", "1"), fmt.Sprintf(invalidConfigMap, ""))
	created := w.awaitValue("a", "1")
	w.stop()
	created.ManagedFields = nil
	w.copyOf(created, "bad")
	// Refusing the old objects keeps the old plan from recording their UIDs before the new one replaces it.
	w.intercept(func(request *http.Request, send func() error) error {
		if request.Method == http.MethodPatch && strings.Contains(request.URL.Path, "configmaps/") && !strings.HasSuffix(request.URL.Path, "/c") {
			return errors.New("refused by the test")
		}
		return send()
	})
	w.deploy(configMap("c", "1"))
	w.start()
	w.ready()
	w.expectAbsent("a")
	w.expectValue("c", "1")
	w.expectValue("bad", "1")
}

func TestNothingIsWrittenUntilTheInventoryIsStored(t *testing.T) {
	w := newWorld(t)
	w.intercept(func(request *http.Request, send func() error) error {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/secrets") && len(w.writes("secrets")) > 1 {
			return errors.New("refused by the test")
		}
		return send()
	})
	w.deploy(configMap("a", "1"))
	w.await("app", v1.CompositionReconciling, "storing the inventory")
	w.expectNoWrites("configmaps")
	w.intercept(nil)
	w.ready()
}

const claim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

func TestObjectThatMovesIsHandedOverInEitherOrder(t *testing.T) {
	for _, giverFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("giver first: ", giverFirst), func(t *testing.T) {
			w := newWorld(t)
			before := w.commit(map[string][]string{"p": {configMap("p", "1"), claim}, "q": {configMap("q", "1")}})
			after := w.commit(map[string][]string{"p": {configMap("p", "1")}, "q": {configMap("q", "1"), claim}})
			w.point("p", before)
			w.point("q", before)
			w.await("p", v1.CompositionReady)
			w.await("q", v1.CompositionReady)
			uid := kubetest.Get[corev1.PersistentVolumeClaim](w.Env, "data").UID

			if giverFirst {
				w.point("p", after)
				w.await("p", v1.CompositionReady, "kept for Composition "+w.Namespace+"/q")
				w.restart()
				w.point("q", after)
			} else {
				w.point("q", after)
				w.await("q", v1.CompositionBlocked, "belongs to Composition "+w.Namespace+"/p")
				w.restart()
				w.point("p", after)
			}
			w.await("q", v1.CompositionReady)
			kubetest.Await(w.Env, "p", func(c *v1.Composition) bool {
				return c.SynthesisOfSpec() != nil && c.Status.CurrentSynthesis.Ready != nil && len(c.Status.Applied.Pending) == 0
			})
			moved := kubetest.Get[corev1.PersistentVolumeClaim](w.Env, "data")
			if moved.UID != uid || !strings.HasPrefix(moved.Annotations[live.OwnerAnnotation], w.Namespace+"/q/") {
				t.Errorf("the claim is now %+v", moved.ObjectMeta)
			}
			w.expectNoDeletes()
			w.deleteComposition("p")
			kubetest.AwaitGone[v1.Composition](w.Env, "p")
			kubetest.Get[corev1.PersistentVolumeClaim](w.Env, "data")
		})
	}
}

func TestSiblingThatStaysBehindHoldsUpPruningOnlyWhileItsWishesAreUnknown(t *testing.T) {
	w := newWorld(t)
	first := w.commit(map[string][]string{"app": {configMap("a", "1"), configMap("b", "1")}, "q": {configMap("q", "1")}})
	w.point("app", first)
	w.point("q", first)
	w.ready()
	w.await("q", v1.CompositionReady)

	w.point("app", w.commit(map[string][]string{"app": {configMap("a", "1")}, "q": {"{broken"}}))
	w.await("app", v1.CompositionReady, "kept until Composition "+w.Namespace+"/q has rendered")
	w.expectNoDeletes()
	w.point("app", w.commit(map[string][]string{"q": {configMap("q", "2")}}))
	w.ready()
	w.expectAbsent("b")
	w.expectValue("q", "1")
}

func TestSiblingThatIsNewerThanTheCommitHoldsUpNoPruning(t *testing.T) {
	w := newWorld(t)
	w.point("app", w.commit(map[string][]string{"app": {configMap("a", "1"), configMap("b", "1")}}))
	w.ready()
	withoutSibling := w.commit(map[string][]string{"app": {configMap("a", "1")}})
	w.point("q", w.commit(map[string][]string{"q": {configMap("q", "1")}}))
	w.await("q", v1.CompositionReady)
	w.point("app", withoutSibling)
	w.ready()
	w.expectAbsent("b")
}

func TestSecondOwnerReportsAConflictAndWritesNothing(t *testing.T) {
	w := newWorld(t)
	revision := w.commit(map[string][]string{"p": {configMap("x", "p")}, "q": {configMap("x", "q")}})
	w.point("p", revision)
	w.await("p", v1.CompositionReady)
	w.point("q", revision)
	if blocked := w.await("q", v1.CompositionBlocked, w.Namespace+"/p").Status.Blocked; blocked.Reason != v1.BlockConflict {
		t.Errorf("blocked by %+v", blocked)
	}
	w.forgetRequests()
	w.restart()
	for range 10 {
		w.settle("q")
		w.settle("p")
	}
	w.expectNoWrites("configmaps")
	w.expectNoWrites("secrets")
	uid := w.expectValue("x", "p").UID

	w.deleteComposition("p")
	w.await("q", v1.CompositionReady)
	if w.expectValue("x", "q").UID != uid {
		t.Error("the object was made again instead of handed over")
	}
}

func TestOnlyOneOfManySimultaneousOwnersWrites(t *testing.T) {
	w := newWorld(t)
	folders := map[string][]string{}
	for i := range 6 {
		folders[fmt.Sprint("c", i)] = []string{configMap("x", fmt.Sprint(i))}
	}
	revision := w.commit(folders)
	w.stop()
	for name := range folders {
		w.point(name, revision)
	}
	w.start()
	for name := range folders {
		kubetest.Await(w.Env, name, func(c *v1.Composition) bool {
			return c.Status.Simplified.Status == v1.CompositionReady || c.Status.Blocked != nil
		})
	}
	if writes := w.writes("configmaps"); len(writes) != 1 {
		t.Errorf("want one write, got %v", writes)
	}
}

func TestOrphanedObjectsAreLeftBehind(t *testing.T) {
	w := newWorld(t)
	w.deployWith(annotated("eno.azure.io/deletion-strategy", "orphan"), configMap("stays", "1"), configMap("pruned", "1"),
		configMap("marked", "1", "sluice.dev/deletion-strategy", "orphan"), configMap("chart", "1", "helm.sh/resource-policy", "keep"))
	w.ready()
	w.deploy(configMap("stays", "1"))
	w.expectChanges(w.ready(), "orphan chart", "orphan marked", "delete pruned")
	w.deleteComposition("app")
	kubetest.AwaitGone[v1.Composition](w.Env, "app")
	w.expectAbsent("pruned")
	w.expectValue("marked", "1")
	w.expectValue("chart", "1")

	w.deploy(configMap("stays", "2"))
	w.expectChanges(w.ready(), "adopt stays")
}

func (w *world) setFinalizers(name string, finalizers ...string) {
	w.t.Helper()
	kubetest.Edit(w.Env, name, func(c *corev1.ConfigMap) { c.Finalizers = finalizers })
}

func TestTeardownFollowsDeletionGroupsAndShowsDeleting(t *testing.T) {
	w := newWorld(t)
	name := w.synthesizer(printing(configMap("first", "1", "eno.azure.io/deletion-group", "-1"), configMap("unwaited", "1"),
		configMap("last", "1", "sluice.dev/deletion-group", "1", "sluice.dev/deletion-strategy", "foreground")))
	w.put("app", using(name))
	before := w.ready().Status.CurrentSynthesis
	for _, name := range []string{"first", "unwaited", "last"} {
		w.setFinalizers(name, "example.com/hold")
	}
	w.delete(&v1.Synthesizer{ObjectMeta: metav1.ObjectMeta{Name: name}})
	w.deleteComposition("app")

	deleting := w.await("app", v1.CompositionDeleting, "/first: waiting until it is gone")
	if now := deleting.Status.CurrentSynthesis; now.UUID == before.UUID || now.ObservedCompositionGeneration != deleting.Generation || now.Reconciled != nil || now.Ready != nil {
		t.Errorf("the synthesis is %+v", now)
	}
	if w.expectValue("last", "1").DeletionTimestamp != nil {
		t.Error("a later group was deleted early")
	}
	w.restart()
	w.setFinalizers("first")
	w.await("app", v1.CompositionDeleting, "/last: waiting until it is gone")
	w.setFinalizers("last")
	kubetest.AwaitGone[v1.Composition](w.Env, "app")
}

func TestDeletingTheNamespaceRemovesObjectsElsewhere(t *testing.T) {
	w := newWorld(t)
	elsewhere := kubetest.Connect(t, w.Config, w.NewNamespace())
	w.deployWith(func(c *v1.Composition) { c.Spec.TargetNamespace = elsewhere.Namespace }, configMap("a", "1"))
	w.ready()
	w.stop()
	w.delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}})
	kubetest.AwaitGone[corev1.ServiceAccount](w.Env, v1.DefaultServiceAccount)
	kubetest.Await(w.Env, "app", func(c *v1.Composition) bool { return c.DeletionTimestamp != nil })
	w.start()
	kubetest.AwaitGone[corev1.ConfigMap](elsewhere, "a")
	w.awaitSecrets(0)
}

func TestAPlanThatLosesItsLastOwnerIsDeletedUnlessItIsInUse(t *testing.T) {
	w := newWorld(t)
	w.deploy(configMap("a", "1"))
	composition := w.ready()
	current := kubetest.Get[corev1.Secret](w.Env, composition.Status.CurrentSynthesis.Plan.Name)
	holder := &corev1.ConfigMap{ObjectMeta: w.Meta("holder")}
	w.Create(holder)
	unused := map[string]string{"old-plan": string(composition.UID), "stray-plan": "of-a-deleted-composition"}
	for name, uid := range unused {
		secret := &corev1.Secret{ObjectMeta: w.Meta(name), Type: current.Type, Data: current.Data}
		secret.Labels = map[string]string{plan.Label: uid}
		secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: holder.Name, UID: holder.UID}}
		w.Create(secret)
	}
	disown := func(secret *corev1.Secret) { secret.OwnerReferences = nil }
	for name := range unused {
		kubetest.Edit(w.Env, name, disown)
		kubetest.AwaitGone[corev1.Secret](w.Env, name)
	}
	kubetest.Edit(w.Env, current.Name, disown)
	kubetest.Await(w.Env, current.Name, func(kept *corev1.Secret) bool {
		return kept.UID == current.UID && len(kept.OwnerReferences) == 1 && kept.OwnerReferences[0].UID == composition.UID
	})
}

func (w *world) damagePlan(summary *v1.PlanSummary) {
	w.t.Helper()
	secret := kubetest.Get[corev1.Secret](w.Env, summary.Name)
	testkit.Must(w.t, client.IgnoreNotFound(w.Client.Delete(w.t.Context(), secret.DeepCopy())))
	secret.UID, secret.ResourceVersion = "", ""
	for key, value := range secret.Data {
		secret.Data[key] = value[:len(value)/2+1]
	}
	w.Create(secret)
}

func TestStoredOutputThatIsCutShortIsNeverUsed(t *testing.T) {
	w := newWorld(t)
	w.deployWith(annotated("sluice.dev/ignore-side-effects", "true"), configMap("a", "1"), configMap("b", "1"), configMap("c", "1"))
	before := w.ready().Status.CurrentSynthesis
	w.stop()
	w.damagePlan(before.Plan)
	w.forgetRequests()
	w.start()
	w.await("app", v1.CompositionBlocked, "does not match its digest")
	w.put("app", annotated("sluice.dev/ignore-side-effects", "false"))
	if after := w.ready().Status.CurrentSynthesis; after.UUID == before.UUID || len(w.loadPlan(after.Plan).Objects) != 3 {
		t.Errorf("the synthesis is %+v", after)
	}
	w.expectNoWrites("configmaps")
}

func TestDeletedPlanIsStoredAgain(t *testing.T) {
	w := newWorld(t)
	w.deploy(configMap("a", "1"))
	summary := w.ready().Status.CurrentSynthesis.Plan
	w.delete(&corev1.Secret{ObjectMeta: w.Meta(summary.Name)})
	kubetest.Await(w.Env, summary.Name, func(*corev1.Secret) bool { return true })
	w.loadPlan(summary)
}
