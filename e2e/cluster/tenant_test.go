//go:build cluster

package cluster_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/logaccess"
	"sluice.dev/sluice/internal/install"
	"sluice.dev/sluice/internal/runlog"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

func object(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: sluice.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func TestATenantsFieldsReachNothingOfAnothers(t *testing.T) {
	t.Parallel()
	own, other, public, private := newWorld(t), newWorld(t), newRemote(t), newRemote(t)
	const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: planted%s}\n"
	open := public.Commit("Add manifests", testkit.Files{
		"plain/map.yaml": fmt.Sprintf(configMap, ""), "named/map.yaml": fmt.Sprintf(configMap, ", namespace: "+other.Namespace),
		"wide/space.yaml":  "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + own.Namespace + "-more}\n",
		"chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n", "chart/templates/map.yaml": fmt.Sprintf(configMap, ""),
	})
	closed := private.Commit("Add manifests", testkit.Files{"plain/map.yaml": strings.Replace(fmt.Sprintf(configMap, ""), "planted", "private", 1)})
	private.server.Token.Store(new("open-sesame"))
	from := func(url, revision, path, more string) string {
		return fmt.Sprintf("source: {repository: %q, revision: %q, path: %s%s}", url, revision, path, more)
	}
	const manifests, withLogin = "synthesizer: {name: manifests}, ", ", secretRef: {name: login}"

	// The other tenant has the private commit in the controller's mirrors by the time that this one asks for it.
	other.Create(&corev1.Secret{ObjectMeta: other.Meta("login"), StringData: map[string]string{"token": "open-sesame", "values.yaml": "key: open-sesame"}})
	other.Apply(object("Composition", "private", manifests+from(private.url, closed, "plain", withLogin)))
	kubetest.Await(other.Env, "private", func(*corev1.ConfigMap) bool { return true })

	config, _ := own.asAccount("owner", "admin")
	owner := kubetest.Connect(t, config, own.Namespace)
	cases := map[string]struct{ spec, want string }{
		"target":     {manifests + from(public.url, open, "plain", "") + ", targetNamespace: " + other.Namespace, "forbidden"},
		"named":      {manifests + from(public.url, open, "named", ""), "forbidden"},
		"wide":       {manifests + from(public.url, open, "wide", ""), "forbidden"},
		"input":      {"synthesizer: {name: helm}, " + from(public.url, open, "chart", "") + ", bindings: [{key: secret-values, resource: {name: login, namespace: " + other.Namespace + "}}]", "forbidden"},
		"mirror":     {manifests + from(private.url, closed, "plain", ""), "refused access"},
		"login":      {manifests + from(private.url, closed, "plain", withLogin), "not in namespace"},
		"local":      {manifests + from("/var/lib/sluice/mirrors", closed, "plain", ""), "local"},
		"kubeconfig": {manifests + from(public.url, open, "plain", "") + ", cluster: {kubeconfigSecretRef: {name: login}}", "login"},
		"account":    {manifests + from(public.url, open, "plain", "") + ", serviceAccountName: default", "forbidden"},
	}
	for name, tc := range cases {
		owner.Apply(object("Composition", name, tc.spec))
	}
	for name, tc := range cases {
		kubetest.Await(owner, name, func(c *v1.Composition) bool { return strings.Contains(c.Status.Simplified.Error, tc.want) })
	}
	// Only the administrator may write a Synthesizer.
	own.Apply(fmt.Sprintf(`{apiVersion: sluice.dev/v1alpha1, kind: Synthesizer, metadata: {name: %s},
		spec: {command: [cat], refs: [{key: login, resource: {version: v1, kind: Secret}}]}}`, own.Namespace))
	symphoniesReachNothing(owner, own.Namespace, other.Namespace)
	runsReachNothing(owner, private.url, closed)
	serverlessKindsReachNothing(owner, other.Namespace)
	for _, key := range []client.ObjectKey{other.Key("planted"), own.Key("planted"), own.Key("private")} {
		if err := own.Client.Get(t.Context(), key, &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
			t.Errorf("the ConfigMap %s: %v", key, err)
		}
	}
}

func says(status v1.CommonStatus, phrase string) bool {
	return strings.Contains(fmt.Sprint(status.Conditions), phrase)
}

func symphoniesReachNothing(owner *kubetest.Env, synthesizer, other string) {
	bindings := fmt.Sprintf("bindings: [{key: login, resource: {name: login, namespace: %s}}]", other)
	for name, spec := range map[string]string{
		"shared":    fmt.Sprintf("%s, variations: [{synthesizer: {name: %s}}]", bindings, synthesizer),
		"variation": fmt.Sprintf("variations: [{synthesizer: {name: %s}, %s}]", synthesizer, bindings),
	} {
		owner.Apply(object("Symphony", name, spec))
		kubetest.Await(owner, name, func(s *v1.Symphony) bool { return says(s.Status.CommonStatus, "forbidden") })
	}
}

// runsReachNothing asks for a private commit that another tenant has brought into the controller's mirrors.
func runsReachNothing(owner *kubetest.Env, repository, revision string) {
	source := fmt.Sprintf("source: {repository: %q, revision: %q}", repository, revision)
	owner.Apply(object("BuildRun", "mirror", source+", workflow: {path: build.yml}"))
	owner.Apply(object("PolicyWorkflowRun", "mirror", source+", workflow: {jobs: {look: {steps: [{uses: actions/checkout@v4}]}}}"))
	owner.Apply(object("ProjectDelivery", "mirror", fmt.Sprintf("source: {repository: %q, continuous: {ref: refs/heads/main}}, workflow: {path: build.yml}", repository)))
	const refused = "refused access"
	kubetest.Await(owner, "mirror", func(b *v1.BuildRun) bool { return says(b.Status.CommonStatus, refused) })
	kubetest.Await(owner, "mirror", func(r *v1.PolicyWorkflowRun) bool { return says(r.Status.CommonStatus, refused) })
	kubetest.Await(owner, "mirror", func(d *v1.ProjectDelivery) bool { return says(d.Status.CommonStatus, refused) })
}

// serverlessKindsReachNothing names the other tenant's Secret "login" in each field that takes a name.
func serverlessKindsReachNothing(owner *kubetest.Env, other string) {
	const absent, notAName = `"login" not found`, "invalid resource name"
	await := func(name, want string) {
		owner.T.Helper()
		kubetest.Await(owner, name, func(flow *v1.ServerlessWorkflow) bool { return says(flow.Status.CommonStatus, want) })
	}
	byPath := "../../" + other + "/secrets/login"
	for name, tc := range map[string]struct{ spec, want string }{
		"config":   {"configFrom: [{secretRef: {name: login}}]", absent},
		"database": {"persistence: {postgresql: {secretRef: {name: login}}}", absent},
		"path":     {"persistence: {postgresql: {secretRef: {name: " + byPath + "}}}", notAName},
	} {
		owner.Apply(answeringFlow(name, "dev", "one", tc.spec))
		await(name, tc.want)
	}
	owner.Apply(answeringFlow("built", "prod", "one", "configFrom: [{configMapRef: {name: never}}]"))
	for _, tc := range []struct{ spec, want string }{
		{"configuration: {type: secret, value: {name: login}}", absent},
		// A new organization has the image built again.
		{"platform: {registry: {organization: " + owner.Namespace + "/a, secret: login}}", "registry.secret: secrets " + absent},
		{"platform: {registry: {organization: " + owner.Namespace + "/a, secret: " + byPath + "}}", notAName},
	} {
		owner.Apply(object("ServerlessPlatform", "own", tc.spec))
		await("built", tc.want)
	}
	owner.Apply(object("ServerlessBuild", "foreign", "digest: any, workflowId: "+other+"/app"))
	kubetest.Await(owner, "foreign", func(b *v1.ServerlessBuild) bool { return says(b.Status.CommonStatus, "does not exist") })
}

// Kubernetes empties a namespace in no fixed order, so the account's rights may go before its objects.
func TestANamespaceGoesAfterItsAccountHasLostItsRights(t *testing.T) {
	t.Parallel()
	w, repo := newWorld(t), newRemote(t)
	revision := repo.Commit("Add a manifest", testkit.Files{"app/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: held}\n"})
	w.Apply(object("Composition", "app", fmt.Sprintf("synthesizer: {name: manifests}, source: {repository: %q, revision: %q, path: app}", repo.url, revision)))
	app := kubetest.Await(w.Env, "app", func(c *v1.Composition) bool { return c.Status.Simplified.Status == v1.CompositionReady })

	account := "system:serviceaccount:" + w.Namespace + ":" + v1.DefaultServiceAccount
	testkit.Must(t, w.Client.DeleteAllOf(t.Context(), &rbacv1.RoleBinding{}, client.InNamespace(w.Namespace)))
	testkit.Eventually(t, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: account, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: w.Namespace, Verb: "delete", Resource: "configmaps"},
		}}
		if w.Create(review); review.Status.Allowed {
			return errors.New("the account still has its rights")
		}
		return nil
	})
	testkit.Must(t, w.Client.Delete(t.Context(), app))
	held := kubetest.Await(w.Env, "app", func(c *v1.Composition) bool { return strings.Contains(c.Status.Simplified.Error, "forbidden") })
	if cause := held.Status.Simplified.Error; !strings.Contains(cause, account) {
		t.Errorf("the Composition waits for something other than its account: %s", cause)
	}

	testkit.Must(t, w.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}))
	kubetest.AwaitGone[corev1.Namespace](w.Env, w.Namespace)
}

func TestLogsAreReadWithTheCallersOwnRights(t *testing.T) {
	t.Parallel()
	own, other := newWorld(t), newWorld(t)
	_, viewer := own.asAccount("viewer", "view")
	stranger, strangerFile := other.asAccount("owner", "admin")
	// The first line is too far back for the run's status.
	own.Apply(policyRun("talk", "printf 'first-%s\\n' line; seq 20000"))
	own.cli.Expect(0, []string{"logs", "-f", "run/talk", "--kubeconfig", viewer}, "first-line", "20000")
	own.cli.Expect(1, []string{"logs", "run/talk", "--kubeconfig", strangerFile, "-n", own.Namespace}, "forbidden")

	run := kubetest.Get[v1.PolicyWorkflowRun](own.Env, "talk")
	caller, err := logaccess.NewCaller(t.Context(), stranger, kubetest.Connect(t, stranger, other.Namespace).Client, install.Namespace, install.ProxyName)
	testkit.Must(t, err)
	for path, want := range map[string]int{
		runlog.URL(runlog.ID{Kind: "PolicyWorkflowRun", Namespace: own.Namespace, Name: "talk", UID: string(run.UID)}, runlog.Query{}): http.StatusPreconditionRequired,
		"/metrics": http.StatusUnauthorized,
	} {
		response, err := caller.HTTP.Get(caller.URL + path)
		testkit.Must(t, err)
		if _ = response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s: got %d, want %d", path, response.StatusCode, want)
		}
	}
}
