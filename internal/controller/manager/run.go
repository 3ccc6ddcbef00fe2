package manager

import (
	"context"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
)

type runSystem struct{}

func (s *runSystem) addFlags(*pflag.FlagSet) {}

func (s *runSystem) setup(context.Context, ctrl.Manager, *services) error { return nil }

// runServices is what runs users' code and reads their repositories.
type runServices struct{}
