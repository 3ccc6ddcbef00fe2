package manager

import (
	"context"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
)

type releaseSystem struct{}

func (s *releaseSystem) addFlags(*pflag.FlagSet) {}

func (s *releaseSystem) setup(context.Context, ctrl.Manager, *services) error { return nil }
