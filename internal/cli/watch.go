package cli

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// until calls check now, and again after each change to an object of the
// listed kinds in the namespace, until check is done or fails. check reads
// what it needs itself, so it always sees the newest state.
func (c *connection) until(ctx context.Context, check func() (done bool, err error), kinds ...client.ObjectList) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	changed := make(chan struct{}, 1)
	for _, kind := range kinds {
		go func() { cancel(c.signalChanges(ctx, kind, changed)) }()
	}
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *connection) signalChanges(ctx context.Context, kind client.ObjectList, changed chan<- struct{}) error {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for ctx.Err() == nil {
		events, err := c.Watch(ctx, kind, client.InNamespace(c.namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		if _, refused := errors.AsType[*apierrors.StatusError](err); refused {
			return err
		}
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("lost the control plane at %s: %w", c.config.Host, err)
		}
		if err == nil {
			signal() // for what changed while no watch was open
			drain(events, signal)
		}
	}
	return context.Cause(ctx)
}

func drain(events watch.Interface, signal func()) {
	defer events.Stop()
	for range events.ResultChan() {
		signal()
	}
}
