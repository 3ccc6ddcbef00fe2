package manager

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"

	"sluice.dev/sluice/internal/controller/serverless"
	"sluice.dev/sluice/internal/controller/serverless/embedded"
	"sluice.dev/sluice/internal/datadir"
)

type serverlessSystem struct{ operator serverless.Operator }

func (s *serverlessSystem) addFlags(flags *pflag.FlagSet) {
	watched := strings.FieldsFunc(os.Getenv("WATCH_NAMESPACE"), func(r rune) bool { return r == ',' || r == ' ' })
	flags.StringVar(&s.operator.ID, "operator-id", os.Getenv("OPERATOR_ID"), "serve the workflows that are assigned to this id (also $OPERATOR_ID)")
	flags.StringVar(&s.operator.Namespace, "operator-namespace", os.Getenv("NAMESPACE"), "the namespace whose workflows are served even if it is locked (also $NAMESPACE)")
	flags.StringSliceVar(&s.operator.Watched, "workflow-namespaces", watched, "serve the workflows of these namespaces only (also $WATCH_NAMESPACE)")
}

func (s *serverlessSystem) setup(_ context.Context, mgr ctrl.Manager, shared *services) error {
	runtime := embedded.New(embedded.Options{
		Dir: shared.Dir.Path(datadir.Flows), URL: shared.URL, Limits: shared.Limits,
		Log: slog.New(logr.ToSlogHandler(mgr.GetLogger().WithName("workflows"))),
	})
	shared.Public.Handle(embedded.Route, runtime)
	if err := mgr.Add(runtime); err != nil {
		return err
	}
	return serverless.Setup(mgr, serverless.Options{Clock: shared.Clock, Runtime: runtime, Operator: s.operator, NoDefaults: shared.NoDefaults})
}
