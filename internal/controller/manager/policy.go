package manager

import (
	"context"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
)

type policySystem struct{}

func (s *policySystem) addFlags(*pflag.FlagSet) {}

func (s *policySystem) setup(context.Context, ctrl.Manager, *services) error { return nil }
