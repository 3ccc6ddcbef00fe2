package manager

import (
	"context"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
)

type compositionSystem struct{}

func (s *compositionSystem) addFlags(*pflag.FlagSet) {}

func (s *compositionSystem) setup(context.Context, ctrl.Manager, *services) error { return nil }
