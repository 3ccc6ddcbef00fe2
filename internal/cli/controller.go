package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"

	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/controller/fleet"
	"sluice.dev/sluice/internal/controller/leader"
	"sluice.dev/sluice/internal/controller/manager"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/executor/pod"
	"sluice.dev/sluice/internal/install"
	"sluice.dev/sluice/internal/listener"
	"sluice.dev/sluice/internal/version"
)

// controllerFlags are those of `sluice controller`, which `sluice install` checks too.
type controllerFlags struct {
	set      *pflag.FlagSet
	settings *manager.Settings
	cluster  manager.Cluster
	// clusters are the values of --cluster, and members what they come to.
	clusters []string
	members  map[string]*rest.Config

	listen, advertise, service, url string
	lease                           time.Duration
	logLevel                        slog.Level
	logFormat                       string
}

// The flags of each executor. --runtime-image chooses pods.
var (
	processFlags = []string{"sandbox", "sandbox-read", "sandbox-write"}
	podFlags     = []string{"job-image", "job-cpu", "job-memory", "pod-security", "pod-schedule-timeout", "registry", "insecure-registry", "cluster-domain"}
)

func bindControllerFlags(flags *pflag.FlagSet) *controllerFlags {
	f := &controllerFlags{set: flags, settings: manager.NewSettings(flags)}
	f.cluster.AddFlags(flags)
	flags.StringArrayVar(&f.clusters, "cluster", nil, "serve a further cluster, given as `NAME=KUBECONFIG` (repeatable)")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:"+strconv.Itoa(install.Port), "address for pods, webhooks, logs, metrics and health checks")
	flags.StringVar(&f.advertise, "advertise", "", "`IP` at which pods and other replicas reach this one (default: that of --listen)")
	flags.StringVar(&f.service, "service", "", "`name` of the Service by which pods reach any replica (default: they reach this one)")
	flags.StringVar(&f.url, "url", "", "`URL` at which users and forges reach the controller (default: the one that pods use)")
	flags.DurationVar(&f.lease, "lease-duration", leader.DefaultLease, "how long the other replicas wait for a silent leader")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "least `level` that is logged: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "json", "json or text")
	return f
}

func (f *controllerFlags) check() error {
	unused, why := podFlags, "without --runtime-image, steps run as sandboxed processes"
	if f.cluster.InPods() {
		unused, why = processFlags, "with a runtime image, steps run in pods"
	}
	for _, name := range unused {
		if f.set.Changed(name) {
			return fmt.Errorf("--%s would have no effect: %s", name, why)
		}
	}
	switch {
	case f.lease < leader.ShortestLease:
		return fmt.Errorf("--lease-duration must be at least %v", leader.ShortestLease)
	case f.logFormat != "json" && f.logFormat != "text":
		return fmt.Errorf("--log-format is %q; use json or text", f.logFormat)
	}
	return f.cluster.Check()
}

func newControllerCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the controllers against a cluster",
		Long: `Runs the controllers against the cluster that it runs in, or the one that --kubeconfig or
--context names. Of several replicas one leads. "sluice install" sets this up.

With --runtime-image, jobs and synthesizers run in pods. Without it they run here as sandboxed
processes, which suits an API server that has no nodes.`,
		Example: `  sluice controller --context prod
  sluice controller --cluster east=east.kubeconfig --cluster west=west.kubeconfig`,
		Args: cobra.NoArgs,
	}
	flags := bindControllerFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		config, err := a.controllerConfig()
		if errors.Is(err, errNoHome) && len(flags.clusters) > 0 {
			err = flags.checkHomeless()
		}
		if err = errors.Join(err, flags.check()); err != nil {
			return exit.Usage(err)
		}
		if flags.members, err = a.memberConfigs(flags.clusters); err != nil {
			return exit.Usage(err)
		}
		options := &slog.HandlerOptions{Level: flags.logLevel}
		var handler slog.Handler = slog.NewJSONHandler(cmd.ErrOrStderr(), options)
		if flags.logFormat == "text" {
			handler = slog.NewTextHandler(cmd.ErrOrStderr(), options)
		}
		routeLogs(handler)
		dir, err := datadir.Resolve(a.dataDir)
		if err != nil {
			return exit.Usage(err)
		}
		lock, err := dir.Acquire()
		if err != nil {
			return exit.Usage(err)
		}
		defer func() { err = errors.Join(err, lock.Release()) }()
		flags.cluster.Pods.Namespace = cmp.Or(a.namespace, install.Namespace)
		if a.kubeconfig != "" {
			flags.cluster.Hidden = append(flags.cluster.Hidden, a.kubeconfig)
		}
		// One cluster's steps must not read another's credentials or files.
		for _, entry := range flags.clusters {
			_, file, _ := strings.Cut(entry, "=")
			flags.cluster.Hidden = append(flags.cluster.Hidden, file)
		}
		return runReplica(cmd.Context(), config, dir, flags)
	}
	return cmd
}

var errNoHome = errors.New("this is not a pod with a service account; name a cluster with --kubeconfig, --context or --cluster, or use `sluice up`")

// checkHomeless refuses what a controller that serves only the clusters of --cluster has no place to look up.
func (f *controllerFlags) checkHomeless() error {
	for _, name := range []string{"service", "s3-secret"} {
		if f.set.Changed(name) {
			return fmt.Errorf("--%s names an object of the controller's own cluster; give --kubeconfig too", name)
		}
	}
	return nil
}

func (a *app) controllerConfig() (*rest.Config, error) {
	if a.usesCluster() {
		conn, err := a.dial(a.kubeconfig, a.kubeContext)
		if err != nil {
			return nil, err
		}
		return conn.config, nil
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, errNoHome
	}
	config.QPS = -1 // the API server's own fairness rules pace us
	return config, nil
}

// runReplica serves from the start, and runs the controllers while it leads. With no config it serves only the clusters of --cluster.
func runReplica(ctx context.Context, config *rest.Config, dir datadir.Dir, flags *controllerFlags) error {
	front, err := listener.Open(flags.listen)
	if err != nil {
		return exit.Usage(err)
	}
	defer front.Close()
	pods := &flags.cluster.Pods
	address := strings.TrimPrefix(front.URL, "http://")
	if flags.advertise != "" {
		address = net.JoinHostPort(flags.advertise, strconv.Itoa(front.Port))
	}
	pods.Address, pods.URL = address, "http://"+address
	if flags.service != "" {
		if pods.URL, err = serviceURL(ctx, config, pods.Namespace, flags.service); err != nil {
			return err
		}
	}
	if err := flags.cluster.OpenBucket(ctx, config); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// A registry wants the same labels on every series of a name, and only members have a cluster label.
	memberMetrics := prometheus.NewRegistry()
	members, err := startFleet(ctx, config, dir, flags, memberMetrics)
	if err != nil {
		return err
	}
	if config == nil {
		front.Public.Handle(fleet.Route, members)
		front.MarkReady()
		members.Wait()
		return nil
	}
	election, err := leader.New(config, leader.Options{Namespace: pods.Namespace, Name: install.Name, Address: address, Lease: flags.lease})
	if err != nil {
		return err
	}
	leading := prometheus.NewGauge(prometheus.GaugeOpts{Name: "sluice_leader", Help: "1 on the replica that runs the controllers."})
	own, err := metricsRoute(config, prometheus.Gatherers{metrics.Registry, memberMetrics})
	if err = errors.Join(err, metrics.Registry.Register(leading), metrics.Registry.Register(pod.Metrics)); err != nil {
		return err
	}
	own.Handle(fleet.Route, members)
	front.Join(listener.Replica{Own: own, Following: election.Following, Leader: election})

	slog.Info("waiting to lead", "version", version.Get().Version, "address", address)
	host := manager.Host{
		Dir: dir, Cluster: &flags.cluster, Metrics: metrics.Registry, Public: front.Public, Private: front.Private,
		URL: strings.TrimSuffix(cmp.Or(flags.url, pods.URL), "/"), Warn: func(message string) { slog.Warn(message) },
	}
	err = election.Run(ctx, func(ctx context.Context) error {
		leading.Set(1)
		return manager.Run(ctx, config, flags.settings, host, func() error {
			slog.Info("leading")
			front.MarkReady()
			return nil
		})
	})
	if ctx.Err() != nil && !errors.Is(err, leader.ErrLost) {
		members.Wait() // so that they give up their leases
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// serviceURL has an address and not a name, since a pod with no network has no DNS.
func serviceURL(ctx context.Context, config *rest.Config, namespace, name string) (string, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return "", err
	}
	service, err := core.Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("--service: %w", err)
	}
	if net.ParseIP(service.Spec.ClusterIP) == nil || len(service.Spec.Ports) == 0 {
		return "", fmt.Errorf("--service: %s has no cluster IP and port", name)
	}
	return "http://" + net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port))), nil
}

// metricsRoute serves /metrics to those whom the cluster's RBAC lets get that path.
func metricsRoute(config *rest.Config, gatherer prometheus.Gatherer) (*http.ServeMux, error) {
	web, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	guard, err := filters.WithAuthenticationAndAuthorization(config, web)
	if err != nil {
		return nil, err
	}
	handler, err := guard(logr.FromSlogHandler(slog.Default().Handler()), promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{}))
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", handler)
	return mux, nil
}
