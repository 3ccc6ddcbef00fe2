package bench

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/gittest"
	"sluice.dev/sluice/internal/testkit/kubetest"
	"sluice.dev/sluice/internal/testkit/measure"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

func trivialProject(b *testing.B) *testkit.Repo {
	repo := testkit.NewRepo(b)
	repo.Commit("first", testkit.Files{"app/file": "first", "build.yml": "on: push\njobs:\n  build:\n    runs-on: ubuntu-latest\n    steps: [{run: 'true'}]\n"})
	return repo
}

func followingDelivery(env *kubetest.Env, name, repository string, debounce time.Duration) *v1.ProjectDelivery {
	return &v1.ProjectDelivery{ObjectMeta: env.Meta(name), Spec: v1.ProjectDeliverySpec{
		Source: v1.DeliverySource{Repository: repository,
			Continuous: &v1.ContinuousSource{Ref: "refs/heads/main", Paths: []string{"app"}, Debounce: v1.Duration(debounce.String())}},
		Workflow: &v1.BuildWorkflow{Path: "build.yml"},
	}}
}

// BenchmarkPushToBuildStart measures what Sluice adds to the debounce: from
// the webhook for a new commit to the start of the build's first step.
func BenchmarkPushToBuildStart(b *testing.B) {
	const debounce = 200 * time.Millisecond
	plane, repo := sluicetest.New(b).Up(), trivialProject(b)
	delivery := followingDelivery(plane.Env, "app", gittest.Serve(b).URL(repo), debounce)
	delivery.Spec.Source.PollInterval, delivery.Spec.Webhook = "24h", &v1.DeliveryWebhook{SecretRef: v1.LocalRef{Name: "hook"}}
	plane.Create(&corev1.Secret{ObjectMeta: plane.Meta("hook"), StringData: map[string]string{"secret": "s3cret"}}, delivery)
	delivered := func(commit string) *v1.ProjectDelivery {
		return kubetest.Await(plane.Env, "app", func(d *v1.ProjectDelivery) bool {
			return d.Status.Phase == v1.DeliveryDelivered && d.Status.Source.Revision == commit && d.Status.Message == "continuous source already delivered"
		})
	}
	url := delivered(repo.Git("rev-parse", "HEAD")).Status.WebhookURL

	var added measure.Samples
	for turn := range turns(b) {
		commit := repo.Commit("next", testkit.Files{"app/file": strconv.Itoa(turn)})
		request, err := http.NewRequestWithContext(b.Context(), http.MethodPost, url, nil)
		testkit.Must(b, err)
		request.Header = http.Header{"X-Gitlab-Token": {"s3cret"}, "X-Gitlab-Event": {"Push Hook"}}
		pushed := time.Now()
		response, err := http.DefaultClient.Do(request)
		testkit.Must(b, err)
		testkit.Must(b, response.Body.Close())
		run := kubetest.Get[v1.BuildRun](plane.Env, delivered(commit).Status.Source.Build)
		added.Add(run.Status.Jobs[0].Steps[0].StartTime.Sub(pushed) - debounce)
	}
	measure.AtMost(b, "ms-over-debounce", added, 300)
}

// BenchmarkIdleDeliveries measures the whole control plane, API server
// included, while 500 built deliveries poll 50 repositories at the default
// interval. They may write nothing.
func BenchmarkIdleDeliveries(b *testing.B) {
	const repositories, each, window = 50, 10, 20 * time.Second
	plane, server := sluicetest.New(b).Up(), gittest.Serve(b)
	cpuShare := func() float64 {
		before, start := processorTime(b, plane.PID()), time.Now()
		time.Sleep(window)
		return 100 * (processorTime(b, plane.PID()) - before).Seconds() / time.Since(start).Seconds()
	}
	empty := cpuShare()
	for r := range repositories {
		url := server.URL(trivialProject(b))
		for d := range each {
			plane.Create(followingDelivery(plane.Env, fmt.Sprintf("app-%d-%d", r, d), url, time.Millisecond))
		}
	}
	for r := range repositories {
		for d := range each {
			kubetest.Await(plane.Env, fmt.Sprintf("app-%d-%d", r, d), func(d *v1.ProjectDelivery) bool {
				return d.Status.Message == "continuous source already delivered"
			})
		}
	}
	versions := func() map[string]string {
		var list v1.ProjectDeliveryList
		testkit.Must(b, plane.Client.List(b.Context(), &list, client.InNamespace(plane.Namespace)))
		versions := map[string]string{}
		for _, delivery := range list.Items {
			versions[delivery.Name] = delivery.ResourceVersion
		}
		return versions
	}

	before, listings, fetches, start := versions(), server.Listings.Load(), server.Fetches.Load(), time.Now()
	var shares measure.Samples
	for b.Loop() {
		shares = append(shares, cpuShare())
	}
	b.ReportMetric(float64(server.Listings.Load()-listings)/time.Since(start).Seconds(), "listings/s")
	b.ReportMetric(float64(server.Fetches.Load()-fetches), "fetches")
	if !maps.Equal(before, versions()) {
		b.Error("idle deliveries were written")
	}
	b.ReportMetric(empty, "%-of-a-core-when-empty")
	measure.AtMost(b, "%-of-a-core", shares, 10)
}

// processorTime reads what a process and its finished children have used, from Linux's /proc.
func processorTime(b *testing.B, pid int) time.Duration {
	const tick, firstField, fields = 10 * time.Millisecond, 11, 4
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	testkit.Must(b, err)
	var total time.Duration
	for _, field := range strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))[firstField : firstField+fields] {
		ticks, err := strconv.Atoi(field)
		testkit.Must(b, err)
		total += time.Duration(ticks) * tick
	}
	return total
}
