package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/controller/fleet"
	"sluice.dev/sluice/internal/controller/leader"
	"sluice.dev/sluice/internal/controller/manager"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/install"
)

// memberConfigs reads the kubeconfigs of --cluster. It makes no request, so a cluster that is down stops nothing.
func (a *app) memberConfigs(entries []string) (map[string]*rest.Config, error) {
	configs := map[string]*rest.Config{}
	for _, entry := range entries {
		name, file, _ := strings.Cut(entry, "=")
		switch err := fleet.CheckName(name); {
		case file == "":
			return nil, fmt.Errorf("--cluster is %q; write NAME=KUBECONFIG", entry)
		case err != nil:
			return nil, fmt.Errorf("--cluster: %w", err)
		case configs[name] != nil:
			return nil, fmt.Errorf("--cluster gives the name %s twice; give each cluster its own", name)
		}
		conn, err := a.dial(file, "")
		if err != nil {
			return nil, fmt.Errorf("--cluster %s: %w", name, cmp.Or(errors.Unwrap(err), err))
		}
		configs[name] = conn.config
	}
	return configs, nil
}

// startFleet serves the clusters of --cluster, and those of the labelled Secrets in home, which may be nil.
func startFleet(ctx context.Context, home *rest.Config, dir datadir.Dir, flags *controllerFlags, metrics prometheus.Registerer) (*fleet.Fleet, error) {
	pods := flags.cluster.Pods
	members := fleet.New(fleet.Options{
		Election: leader.Options{Namespace: pods.Namespace, Name: install.Name, Address: pods.Address, Lease: flags.lease},
		Lead: func(ctx context.Context, member fleet.Member) error {
			if err := install.CRDs(ctx, member.Config); err != nil {
				return err
			}
			// Another cluster's pods cannot use this cluster's Service.
			direct, below := "http://"+pods.Address, fleet.Route+member.Name
			cluster := flags.cluster.Member(member.Name, dir)
			cluster.Pods.URL = direct + below
			return manager.Run(ctx, member.Config, flags.settings, manager.Host{
				Dir: dir.Member(member.Name), Cluster: cluster, Public: member.Routes, Private: http.NewServeMux(),
				Metrics: prometheus.WrapRegistererWith(prometheus.Labels{"cluster": member.Name}, metrics),
				URL:     strings.TrimSuffix(cmp.Or(flags.url, direct), "/") + below,
				Warn:    func(message string) { slog.Warn(message, "cluster", member.Name) },
			}, func() error { member.Ready(); return nil })
		},
	})
	if home != nil {
		if err := members.FollowSecrets(ctx, home, pods.Namespace, slices.Collect(maps.Keys(flags.members))); err != nil {
			return nil, err
		}
	}
	for name, config := range flags.members {
		members.Join(ctx, name, config)
	}
	return members, nil
}
