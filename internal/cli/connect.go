package cli

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/operate"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/datadir"
)

// cliFieldManager differs from the controllers', so that a person's edits can be told from theirs.
const cliFieldManager = "sluice-cli"

// connection is a command's way to the API, as the user who runs it.
type connection struct {
	client.WithWatch
	config    *rest.Config
	namespace string
	// endpoint is the embedded control plane's own listener, and empty on a cluster.
	endpoint datadir.Endpoint
}

func (c *connection) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.namespace, Name: name}
}

// usesCluster is true only when the user names one: $KUBECONFIG and the
// current context alone never make a command write to a cluster.
func (a *app) usesCluster() bool { return a.kubeconfig != "" || a.kubeContext != "" }

// connect reaches the cluster that the flags name, else the running embedded control plane.
func (a *app) connect(ctx context.Context) (*connection, error) {
	klog.SetLogger(logr.Discard())
	if a.usesCluster() {
		conn, err := a.dial(a.kubeconfig, a.kubeContext)
		return conn, exit.Usage(err)
	}
	dir, err := datadir.Resolve(a.dataDir)
	if err != nil {
		return nil, exit.Usage(err)
	}
	return a.connectEmbedded(ctx, dir)
}

func (a *app) connectEmbedded(ctx context.Context, dir datadir.Dir) (*connection, error) {
	endpoint, err := dir.AwaitRunning(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := a.dial(dir.Path(datadir.Kubeconfig), "")
	if err != nil {
		return nil, err
	}
	conn.endpoint = endpoint
	return conn, nil
}

// kubeconfigRules find the named file, else kubectl's, and never write one.
func kubeconfigRules(kubeconfig string) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	return rules
}

func (a *app) dial(kubeconfig, kubeContext string) (*connection, error) {
	overrides := &clientcmd.ConfigOverrides{CurrentContext: kubeContext}
	overrides.Context.Namespace = a.namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(kubeconfigRules(kubeconfig), overrides)
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w; check --kubeconfig and --context", err)
	}
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	api, err := client.NewWithWatch(config, client.Options{Scheme: kit.Scheme(), FieldOwner: cliFieldManager})
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", config.Host, err)
	}
	return &connection{WithWatch: api, config: config, namespace: namespace}, nil
}

// operator acts on the deliveries of the connection's namespace.
func (c *connection) operator() operate.Client {
	return operate.Client{WithWatch: c.WithWatch, Host: c.config.Host, Namespace: c.namespace}
}

// in returns the connection for another namespace.
func (c *connection) in(namespace string) *connection {
	moved := *c
	moved.namespace = namespace
	return &moved
}

// placeFlags repeats, for a command that the user is invited to run, the flags that say where things are.
func (a *app) placeFlags(namespace string) string {
	if namespace == metav1.NamespaceDefault && !a.usesCluster() {
		namespace = ""
	}
	var flags string
	for _, flag := range [][2]string{{"namespace", namespace}, {"data-dir", a.dataDir}, {"kubeconfig", a.kubeconfig}, {"context", a.kubeContext}} {
		if flag[1] != "" {
			flags += " --" + flag[0] + " " + shellWord(flag[1])
		}
	}
	return flags
}
