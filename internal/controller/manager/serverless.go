package manager

import (
	"context"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
)

type serverlessSystem struct{}

func (s *serverlessSystem) addFlags(*pflag.FlagSet) {}

func (s *serverlessSystem) setup(context.Context, ctrl.Manager, *services) error { return nil }
