package bench

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/measure"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

// composer makes Compositions of ConfigMaps on a real control plane, and times them.
type composer struct {
	b     *testing.B
	cli   *sluicetest.CLI
	plane *sluicetest.ControlPlane
	repo  *testkit.Repo
}

// objectSet is a commit with one folder of ConfigMaps for each Composition.
type objectSet struct {
	revision string
	folders  []string
}

func newComposer(b *testing.B) *composer {
	c := &composer{b: b, cli: sluicetest.New(b), repo: testkit.NewRepo(b)}
	c.plane = c.cli.Up()
	return c
}

func benchConfigMap(name string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"value":"wanted"}}`, name)
}

func (c *composer) commit(prefix string, compositions, objectsEach int) objectSet {
	var set objectSet
	files := testkit.Files{}
	for i := range compositions {
		folder := fmt.Sprint(prefix, i)
		var text strings.Builder
		for j := range objectsEach {
			text.WriteString("---\n" + benchConfigMap(fmt.Sprint(folder, "-", j)) + "\n")
		}
		files[folder+"/objects.yaml"], set.folders = text.String(), append(set.folders, folder)
	}
	set.revision = c.repo.Commit("add "+prefix, files)
	return set
}

// watchCompositions picks up again when the server drops it for reading too slowly.
func (c *composer) watchCompositions(namespace string) watch.Interface {
	var list v1.CompositionList
	testkit.Must(c.b, c.plane.Client.List(c.b.Context(), &list, client.InNamespace(namespace)))
	events, err := watchtools.NewRetryWatcherWithContext(c.b.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.plane.Client.Watch(ctx, &v1.CompositionList{}, &client.ListOptions{Namespace: namespace, Raw: &options})
		},
	})
	testkit.Must(c.b, err)
	return events
}

func (c *composer) next(events watch.Interface) client.Object {
	select {
	case event := <-events.ResultChan():
		object, ok := event.Object.(client.Object)
		if !ok {
			c.b.Fatalf("the watch ended with %v", event.Object)
		}
		return object
	case <-time.After(5 * time.Minute):
		c.b.Fatal("nothing happened for five minutes")
		return nil
	}
}

func sixteenAtOnce(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// deploy returns the time from the first create request until every Composition is Ready.
func (c *composer) deploy(namespace string, set objectSet) time.Duration {
	events := c.watchCompositions(namespace)
	defer events.Stop()
	start := time.Now()
	var creating errgroup.Group
	creating.Go(func() error {
		return sixteenAtOnce(len(set.folders), func(i int) error {
			return c.plane.Client.Create(c.b.Context(), &v1.Composition{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: set.folders[i]},
				Spec: v1.CompositionSpec{
					Synthesizer: v1.SynthesizerRef{Name: "manifests"},
					Source:      &v1.CompositionSource{Repository: c.repo.Dir, Revision: set.revision, Path: set.folders[i]},
				},
			})
		})
	})
	for waiting := sets.New(set.folders...); waiting.Len() > 0; {
		composition := c.next(events).(*v1.Composition)
		if summary := composition.Status.Simplified; summary.Status == v1.CompositionReady {
			waiting.Delete(composition.Name)
		} else if summary.Error != "" {
			c.b.Fatalf("Composition %s: %+v", composition.Name, summary)
		}
	}
	took := time.Since(start)
	testkit.Must(c.b, creating.Wait())
	return took
}

// versions returns the resource version of everything that Compositions write in a namespace.
func (c *composer) versions(namespace string) sets.Set[string] {
	versions := sets.New[string]()
	for _, kind := range [][2]string{{"v1", "ConfigMapList"}, {"v1", "SecretList"}, {v1.GroupVersion.String(), "CompositionList"}} {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: kind[0], Kind: kind[1]}}
		testkit.Must(c.b, c.plane.Client.List(c.b.Context(), list, client.InNamespace(namespace)))
		for _, item := range list.Items {
			versions.Insert(item.ResourceVersion)
		}
	}
	return versions
}

// repair changes a managed ConfigMap and returns the time until it is as it was.
func (c *composer) repair(namespace, name string) time.Duration {
	drifted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	start := time.Now()
	testkit.Must(c.b, c.plane.Client.Patch(c.b.Context(), drifted, client.RawPatch(types.MergePatchType, []byte(`{"data":{"value":"drifted"}}`))))
	events, err := c.plane.Client.Watch(c.b.Context(), &corev1.ConfigMapList{}, client.InNamespace(namespace),
		client.MatchingFields{"metadata.name": name}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: drifted.ResourceVersion}})
	testkit.Must(c.b, err)
	defer events.Stop()
	for drifted.Data["value"] != "wanted" {
		drifted = c.next(events).(*corev1.ConfigMap)
	}
	return time.Since(start)
}

// BenchmarkComposition500 applies 500 ConfigMaps to a new namespace, in turns with kubectl.
func BenchmarkComposition500(b *testing.B) {
	kubectl := testkit.Program(b, "kubectl")
	c := newComposer(b)
	set, cacheDir := c.commit("app", 1, 500), b.TempDir()
	var ours, theirs measure.Samples
	for range turns(b) {
		cmd := exec.Command(kubectl, "--kubeconfig", c.cli.DataDir.Path(datadir.Kubeconfig), "--cache-dir", cacheDir,
			"--namespace", c.plane.NewNamespace(), "apply", "--server-side", "-f", filepath.Join(c.repo.Dir, set.folders[0]))
		start := time.Now()
		if output, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("kubectl: %v\n%s", err, output)
		}
		theirs.Add(time.Since(start))
		ours.Add(c.deploy(c.plane.NewNamespace(), set))
	}
	measure.Report(b, "sluice-ms", ours)
	measure.Report(b, "kubectl-ms", theirs)
	measure.AtMost(b, "sluice/kubectl", ours.Over(theirs), 0.5)
}

// BenchmarkCompositionDrift repairs one of 500 ConfigMaps.
func BenchmarkCompositionDrift(b *testing.B) {
	c := newComposer(b)
	c.deploy("default", c.commit("app", 1, 500))
	var times measure.Samples
	for turn := range turns(b) {
		times.Add(c.repair("default", fmt.Sprint("app0-", turn%500)))
	}
	measure.Report(b, "median-ms", times)
	measure.AtMost(b, "slowest-ms", measure.Samples{slices.Max(times)}, 250)
}

// BenchmarkComposition10000 compares one Composition of 10,000 objects with one of 1,000.
func BenchmarkComposition10000(b *testing.B) {
	c := newComposer(b)
	small, large := c.commit("small", 1, 1000), c.commit("large", 1, 10_000)
	c.deploy(c.plane.NewNamespace(), small)
	var smallTimes, largeTimes measure.Samples
	for b.Loop() {
		smallTimes.Add(c.deploy(c.plane.NewNamespace(), small))
		largeTimes.Add(c.deploy(c.plane.NewNamespace(), large))
	}
	measure.Report(b, "10000-ms", largeTimes)
	measure.AtMost(b, "10000/1000", largeTimes.Over(smallTimes), 12)
}

// BenchmarkCompositionFleet compares 1,000 Compositions of 4 objects with sixteen bare clients that apply as many objects.
func BenchmarkCompositionFleet(b *testing.B) {
	c := newComposer(b)
	set := c.commit("app", 1000, 4)
	var ours, floor measure.Samples
	for b.Loop() {
		namespace, start := c.plane.NewNamespace(), time.Now()
		testkit.Must(b, sixteenAtOnce(4000, func(i int) error {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("bare-", i)}}
			return c.plane.Client.Patch(b.Context(), object, client.RawPatch(types.ApplyYAMLPatchType, []byte(benchConfigMap(object.Name))), client.FieldOwner("bare"))
		}))
		floor.Add(time.Since(start))
		ours.Add(c.deploy(c.plane.NewNamespace(), set))
	}
	measure.Report(b, "sluice-ms", ours)
	measure.Report(b, "bare-ms", floor)
	measure.AtMost(b, "sluice/bare", ours.Over(floor), 5)
}

// BenchmarkCompositionAfterRestart times a new Composition just after a
// restart with 10,000 managed objects, against the same at rest. Neither rest
// nor the restart may rewrite anything.
func BenchmarkCompositionAfterRestart(b *testing.B) {
	c := newComposer(b)
	managed, fresh := c.plane.NewNamespace(), c.commit("new", 1, 4)
	c.deploy(managed, c.commit("app", 500, 20))
	before := c.versions(managed)
	var idle, restarted measure.Samples
	for b.Loop() {
		idle.Add(c.deploy(c.plane.NewNamespace(), fresh))
		c.plane = c.plane.Restart()
		restarted.Add(c.deploy(c.plane.NewNamespace(), fresh))
		// Once every Composition has repaired a change, all are back at work.
		for i := range 500 {
			c.repair(managed, fmt.Sprint("app", i, "-0"))
		}
		after := c.versions(managed)
		if rewritten := after.Difference(before).Len(); rewritten != 500 {
			b.Fatalf("%d objects were written for 500 repairs", rewritten)
		}
		before = after
	}
	measure.Report(b, "idle-ms", idle)
	measure.Report(b, "restarted-ms", restarted)
	measure.AtMost(b, "restarted/idle", restarted.Over(idle), 3)
}
