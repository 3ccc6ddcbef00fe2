package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	appsv1 "k8s.io/api/apps/v1"

	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

func TestTheImageExampleDeploysTheDigestThatItPushed(t *testing.T) {
	t.Parallel()
	repository, project := testkit.Registry(t, "")+"/site", t.TempDir()
	testkit.Must(t, os.CopyFS(project, os.DirFS(filepath.Join(testkit.Root(), "examples", "image"))))
	settings, err := os.ReadFile(filepath.Join(project, "sluice.yaml"))
	testkit.Must(t, err)
	local := strings.NewReplacer("localhost:5000/site", repository, "busybox:1.37", "scratch").Replace(string(settings))
	if !strings.Contains(local, "BASE: scratch") || !strings.Contains(local, "IMAGE: "+repository) {
		t.Fatalf("the example would reach another registry:\n%s", local)
	}
	testkit.WriteFiles(t, project, testkit.Files{"sluice.yaml": local})

	cli := sluicetest.New(t)
	plane := cli.Up()
	cli.Must("deliver", project)
	deployed := kubetest.Get[appsv1.Deployment](plane.Env, "site").Spec.Template.Spec.Containers[0].Image
	pinned, err := name.NewDigest(deployed)
	if err != nil || pinned.Repository.Name() != repository {
		t.Fatalf("the Deployment runs %q: %v", deployed, err)
	}
	_, err = remote.Head(pinned)
	testkit.Must(t, err)
}
