package manager

import (
	"context"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
)

type deliverySystem struct{}

func (s *deliverySystem) addFlags(*pflag.FlagSet) {}

func (s *deliverySystem) setup(context.Context, ctrl.Manager, *services) error { return nil }
