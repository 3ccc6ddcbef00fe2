package composition

import (
	"fmt"
	"net"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/executor"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

// grant lets an account use these verbs on the ConfigMaps of the test's namespace.
func (w *world) grant(account, verbs string) {
	w.t.Helper()
	w.Apply(fmt.Sprintf(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: %[1]s}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [%[2]s]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[3]s}]`, account, verbs, w.Namespace))
}

func actingAs(account string) func(*v1.Composition) {
	return func(c *v1.Composition) { c.Spec.ServiceAccountName = account }
}

func TestCompositionAppliesWithTheRightsOfItsAccount(t *testing.T) {
	w := newWorld(t)
	w.grant("tenant", "'*'")
	w.deployWith(actingAs("tenant"), configMap("a", "1"), manifest("v1", "Secret", "s", nil))
	w.await("app", v1.CompositionReconciling, "forbidden", "system:serviceaccount:"+w.Namespace+":tenant")
	w.awaitValue("a", "1")
	if w.exists(&corev1.Secret{ObjectMeta: w.Meta("s")}) || w.exists(&corev1.ServiceAccount{ObjectMeta: w.Meta(v1.DefaultServiceAccount)}) {
		t.Error("the Secret or the default account was created")
	}
	w.deploy(configMap("a", "1"))
	w.ready()

	w.delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}})
	kubetest.AwaitGone[v1.Composition](w.Env, "app")
}

func TestInputsAreReadWithTheRightsOfTheAccount(t *testing.T) {
	w := newWorld(t)
	w.grant("tenant", "'*'")
	other := kubetest.Connect(t, w.Config, w.NewNamespace())
	other.Apply(configMap("in", "private"))
	ref := configMapRef("in")
	ref.Optional = true
	w.put("app", using(w.synthesizer(echoInput, refs(ref)), "in"), actingAs("tenant"), func(c *v1.Composition) {
		c.Spec.Bindings[0].Resource.Namespace = other.Namespace
	})
	w.await("app", v1.CompositionMissingInputs, "forbidden")
	w.expectAbsent("app-out")
	w.put("app", actingAs(""))
	w.awaitValue("app-out", "private")
}

func TestADependencyInAnotherNamespaceNeedsTheRightToReadIt(t *testing.T) {
	w := newWorld(t)
	other := kubetest.Connect(t, w.Config, w.NewNamespace())
	w.watched = []string{other.Namespace}
	w.restart()
	w.grant("tenant", "'*'")
	revision := w.commit(map[string][]string{"app": {configMap("a", "1")}, "base": {configMap("b", "1")}})
	createBase := func() *v1.Composition {
		other.Apply(fmt.Sprintf(`---
{apiVersion: sluice.dev/v1alpha1, kind: Composition, metadata: {name: base},
  spec: {synthesizer: {name: manifests}, source: {repository: %q, revision: %q, path: base}}}`, w.repo.Dir, revision))
		return kubetest.Await(other, "base", func(c *v1.Composition) bool { return c.Status.Simplified.Status == v1.CompositionReady })
	}
	base := createBase()
	w.point("app", revision, actingAs("tenant"), func(c *v1.Composition) {
		c.Spec.DependsOn = []v1.CompositionDependency{{Namespace: other.Namespace, Name: "base"}}
	})
	if status := w.await("app", v1.CompositionPendingSynthesis, "forbidden").Status.DependencyStatus; status != nil {
		t.Errorf("the tenant learns %+v", status)
	}
	testkit.Must(t, other.Client.Delete(t.Context(), base))
	kubetest.AwaitGone[v1.Composition](other, "base")

	base = createBase()
	w.put("app", actingAs(""))
	w.ready()
	testkit.Must(t, other.Client.Delete(t.Context(), base))
	kubetest.Await(other, "base", func(c *v1.Composition) bool {
		return c.Status.DependencyStatus != nil && c.Status.DependencyStatus.Reason == v1.WaitingOnDependents
	})
}

func TestAccountThatMayNotWatchIsServedByPolling(t *testing.T) {
	w := newWorld(t)
	w.grant("tenant", "get, create, patch")
	w.deployWith(actingAs("tenant"), configMap("a", "1"))
	w.ready()
	w.set("a", "value", "drifted")
	w.awaitValue("a", "1")
}

func TestDefaultAccountGetsNoRightsIfItExistsOrOnACluster(t *testing.T) {
	for _, embedded := range []bool{true, false} {
		t.Run(fmt.Sprint("embedded: ", embedded), func(t *testing.T) {
			w := newWorld(t, func(o *Options) { o.Embedded = embedded })
			if embedded {
				w.Create(&corev1.ServiceAccount{ObjectMeta: w.Meta(v1.DefaultServiceAccount)})
			}
			w.deploy(configMap("a", "1"))
			w.await("app", v1.CompositionReconciling, "forbidden")
			if w.exists(&rbacv1.ClusterRoleBinding{ObjectMeta: w.Meta("sluice:compositions:" + w.Namespace)}) {
				t.Error("the account was given full rights")
			}
			w.grant(v1.DefaultServiceAccount, "'*'")
			w.ready()
		})
	}
}

func onCluster(c *v1.Composition) {
	c.Spec.Cluster = &v1.RemoteCluster{KubeconfigSecretRef: v1.KubeconfigRef{Name: "remote"}}
}

func TestCompositionAppliesToAnotherCluster(t *testing.T) {
	w := newWorld(t)
	server := kubetest.NewServer(t)
	remote := server.Env(t)
	w.deployWith(func(c *v1.Composition) {
		onCluster(c)
		c.Spec.TargetNamespace = remote.Namespace
	}, configMap("a", "1"), deployment)
	w.await("app", v1.CompositionPendingSynthesis, `no Secret "remote"`)
	kubeconfig, err := os.ReadFile(server.Kubeconfig)
	testkit.Must(t, err)
	w.Create(&corev1.Secret{ObjectMeta: w.Meta("remote"), Data: map[string][]byte{"kubeconfig": kubeconfig}})

	waiting := w.await("app", v1.CompositionNotReady, "Deployment")
	if target := w.loadPlan(&waiting.Status.Applied.Plan).Target; target.Cluster != server.Config.Host {
		t.Errorf("the plan's target is %+v", target)
	}
	w.expectNoWrites("configmaps")
	kubetest.Edit(remote, "a", func(c *corev1.ConfigMap) { c.Data["value"] = "drifted" })
	kubetest.Await(remote, "a", func(c *corev1.ConfigMap) bool { return c.Data["value"] == "1" })

	w.deleteComposition("app")
	kubetest.AwaitGone[corev1.ConfigMap](remote, "a")
}

func TestKubeconfigThatRunsAProgramIsRefused(t *testing.T) {
	w := newWorld(t)
	w.Create(&corev1.Secret{ObjectMeta: w.Meta("remote"), StringData: map[string]string{"config": fmt.Sprintf(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q}}]
users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: "true", interactiveMode: Never}}}]`, w.Config.Host)}})
	w.deployWith(onCluster, configMap("a", "1"))
	w.await("app", v1.CompositionSynthesisBackoff, "spec.cluster", "sets exec")
}

func TestSynthesizerHasNoNetwork(t *testing.T) {
	w := newWorld(t)
	if fence, err := w.options.Executor.Probe(t.Context()); err != nil || fence.State != executor.ProbePassed {
		testkit.Skip(t, "needs a kernel that can sandbox: %s %v", fence.Detail, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	dial := fmt.Sprintf("if (: </dev/tcp/127.0.0.1/%d); then got=connected; else got=refused; fi\n", listener.Addr().(*net.TCPAddr).Port)
	w.put("app", using(w.synthesizer(dial+printing(configMap("a", "$got")))))
	w.ready()
	w.expectValue("a", "refused")
}
