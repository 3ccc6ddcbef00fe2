//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

// proveThatChecksCanFail does by hand, to the world that has just passed, each harm that a check is there to find.
func (w *world) proveThatChecksCanFail() {
	t, env, a := w.t, w.plane().Env, w.projects.apps[0]
	noticed := func(check func() error, phrase string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			if err := check(); err == nil || !strings.Contains(err.Error(), phrase) {
				return fmt.Errorf("want a complaint with %q, and the check says %v", phrase, err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
	witnessed := func() error { return errors.Join(w.witness.take()...) }

	w.projects.advance(a, sound)
	w.awaitConvergence()
	first := kubetest.Get[v1.BuildRun](env, kubetest.Get[v1.ProjectDelivery](env, a.name).Status.Source.Build)
	second := &v1.BuildRun{ObjectMeta: metav1.ObjectMeta{Name: "second-build", Labels: first.Labels}, Spec: first.Spec}
	second.Spec.Cancel = true
	env.Create(second)
	kubetest.Await(env, second.Name, func(run *v1.BuildRun) bool { return run.Status.Phase.Finished() })
	aboutBuild := witnessed()
	noticed(func() error { return aboutBuild }, errBuiltTwice.Error())
	noticed(func() error { return aboutBuild }, errNeedsRetry.Error())
	noticed(w.noOrphans, "second-build is orphaned")

	kubetest.Edit(env, a.name, func(live *corev1.ConfigMap) { live.Labels[stateLabel] = "unjudged" })
	noticed(witnessed, errNotAllowed.Error())
	testkit.Must(t, env.Client.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: env.Meta(a.name)}))
	noticed(witnessed, errWronglyDeleted.Error())
	testkit.Must(t, env.Client.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: env.Meta(bystanderPrefix + a.name)}))
	noticed(w.bystandersUntouched, errWronglyDeleted.Error())
	env.Create(&corev1.ConfigMap{ObjectMeta: env.Meta("stray")})
	noticed(w.objectsAsApplied, "stray} is orphaned")

	lost, err := w.instances.start(a.name)
	testkit.Must(t, err)
	_, err = w.instances.send(a.name, "DELETE /"+a.name+"/"+lost.id, http.StatusOK)
	testkit.Must(t, err)
	noticed(w.instances.allFinish, lost.id+"} is lost")

	sleeper := exec.Command("sleep", straggler)
	testkit.Must(t, sleeper.Start())
	defer func() { _, _ = sleeper.Process.Kill(), sleeper.Wait() }()
	noticed(w.noProcesses, "left over")
	testkit.Must(t, os.Mkdir(w.cli.DataDir.Path(datadir.Workspaces, "forgotten"), 0o700))
	noticed(w.noLeftoverFiles, "forgotten")

	// A gate that lets everything through, as if it were bypassed.
	env.Apply(strings.Replace(policies, "refuse: denied", "refuse: nothing", 1))
	w.projects.advance(a, denied)
	noticed(witnessed, "(denied)")
	noticed(func() error { return w.converged(a) }, "has not converged")
}
