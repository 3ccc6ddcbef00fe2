package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

// expectQuote waits, since a workflow needs a moment to be served again after a restart.
func expectQuote(t *testing.T, plane *sluicetest.ControlPlane, namespace, want string) {
	t.Helper()
	url := kubetest.Get[v1.ServerlessWorkflow](kubetest.Connect(t, plane.Config, namespace), "quote").Status.Address.URL
	var reply struct {
		Data struct {
			Total    int
			Currency string
		} `json:"workflowdata"`
	}
	testkit.Eventually(t, func() error {
		response, err := http.Post(url, "application/json", strings.NewReader(`{"items": 3}`))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode >= 300 || json.Unmarshal(body, &reply) != nil {
			return fmt.Errorf("%s: %s", response.Status, body)
		}
		return nil
	})
	if got := fmt.Sprint(reply.Data.Total, " ", reply.Data.Currency); got != want {
		t.Fatalf("%s quotes %s, want %s", namespace, got, want)
	}
}

func TestTheTwoStageExample(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "curl")
	cli := sluicetest.New(t)
	testkit.Must(t, os.CopyFS(cli.Dir, os.DirFS(filepath.Join(testkit.Root(), "examples", "two-stage"))))
	change := func(from, to string) {
		text, err := os.ReadFile(filepath.Join(cli.Dir, "deploy", "quote.yaml"))
		testkit.Must(t, err)
		testkit.WriteFiles(t, cli.Dir, testkit.Files{"deploy/quote.yaml": strings.Replace(string(text), from, to, 1)})
	}
	deliver := []string{"deliver", "."}
	plane := cli.Up()

	cli.Expect(3, deliver, "sluice approve quotes")
	expectQuote(t, plane, "staging", "30 EUR")
	cli.Must("approve", "quotes", "--stage", "production")
	first := awaitRelease(plane.Env, "quotes", 1, v1.ReleaseSucceeded)
	expectQuote(t, plane, "production", "30 EUR")
	cli.Expect(0, []string{"get", "releases"}, "staging,production", first.Spec.Revision[:8], first.Status.Stages[1].Approver)

	change("EUR", "USD")
	cli.Expect(3, deliver)
	cli.Expect(0, []string{"diff", "quotes"}, "update ServerlessWorkflow production/quote", "currency: USD", "Gate has-owner: Allow")
	plane = plane.Restart()
	expectQuote(t, plane, "production", "30 EUR")
	cli.Must("approve", "quotes")
	awaitRelease(plane.Env, "quotes", 2, v1.ReleaseSucceeded)
	expectQuote(t, plane, "production", "30 USD")

	change("price: 10", "price: 11")
	cli.Expect(1, deliver, "three items should cost 30")
	awaitRelease(plane.Env, "quotes", 3, v1.ReleaseRolledBack)
	cli.Expect(0, []string{"rollback", "quotes", "--stage", "production"}, "Rolled back stage production of quotes to "+first.Name)
	plane = plane.Restart()
	expectQuote(t, plane, "staging", "30 USD")
	expectQuote(t, plane, "production", "30 EUR")
}
