//go:build cluster

package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/logaccess"
	"sluice.dev/sluice/internal/install"
	"sluice.dev/sluice/internal/runlog"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

func composition(name, spec string) string {
	return fmt.Sprintf("apiVersion: sluice.dev/v1alpha1\nkind: Composition\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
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
	other.Apply(composition("private", manifests+from(private.url, closed, "plain", withLogin)))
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
		owner.Apply(composition(name, tc.spec))
	}
	for name, tc := range cases {
		kubetest.Await(owner, name, func(c *v1.Composition) bool { return strings.Contains(c.Status.Simplified.Error, tc.want) })
	}
	for _, key := range []client.ObjectKey{other.Key("planted"), own.Key("planted"), own.Key("private")} {
		if err := own.Client.Get(t.Context(), key, &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
			t.Errorf("the ConfigMap %s: %v", key, err)
		}
	}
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
	caller, err := logaccess.ThroughAPIServer(stranger, nil, install.Namespace, install.ProxyName)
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
