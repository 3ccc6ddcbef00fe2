package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/cli/command"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/operate"
	"sluice.dev/sluice/internal/datadir"
)

func newWaitCommand(a *app) *cobra.Command {
	var (
		chosen    selection
		condition string
		all       bool
		timeout   time.Duration
		format    *command.Format
	)
	cmd := &cobra.Command{
		Use:   "wait KIND NAME... | KIND/NAME...",
		Short: "Wait until objects reach a state",
		Long:  "Wait until objects reach a state. A named object that does not exist yet is waited for too, and so is the embedded control plane.",
		Example: `  sluice wait workflow/greeter
  sluice wait composition/greeter-production --for 'jsonpath={.status.simplified.status}=Denied'
  sluice wait delivery/greeter --for delete --timeout 2m`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			unmet, err := parseWaitCondition(condition)
			if err != nil {
				return exit.Usage(err)
			}
			deadline := time.Now().Add(timeout)
			a.awaitControlPlane(cmd, deadline)
			conn, targets, err := chosen.resolve(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			objects, err := chosen.name(cmd.Context(), conn, targets, all)
			if err != nil {
				return err
			}
			if len(objects) == 0 && condition != "delete" {
				return errors.New("no object matches, so there is nothing to wait for; name the object to wait until it exists")
			}
			report := newObjectReport(cmd.OutOrStdout(), *format)
			for _, object := range objects {
				if err := conn.await(cmd.Context(), object, unmet, deadline); err != nil {
					return report.finish(err)
				}
				report.add(object, conditionMet)
			}
			return report.finish(nil)
		},
	}
	chosen.addLabelFlag(cmd.Flags())
	format = command.OutputFlag(cmd)
	cmd.Flags().StringVar(&condition, "for", "condition=Ready", "condition=TYPE[=STATUS], jsonpath={PATH}[=VALUE], create or delete")
	command.OfferValues(cmd, "for", "condition=Ready", "create", "delete")
	cmd.Flags().BoolVar(&all, "all", false, "wait for every object of the kind")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait; 0 checks once")
	return cmd
}

// awaitControlPlane lets `sluice wait` follow `sluice up &` at once. If none comes, connecting says so.
func (a *app) awaitControlPlane(cmd *cobra.Command, deadline time.Time) {
	dir, err := datadir.Resolve(a.dataDir)
	if err != nil || a.usesCluster() {
		return
	}
	announce := sync.OnceFunc(func() { fmt.Fprintln(cmd.ErrOrStderr(), "Waiting for `sluice up`.") })
	_ = wait.PollUntilContextTimeout(cmd.Context(), operate.Poll, time.Until(deadline), true, func(context.Context) (bool, error) {
		_, err := dir.Running()
		absent := errors.Is(err, datadir.ErrNotRunning)
		if absent {
			announce()
		}
		return !absent, nil
	})
}

// name turns targets into single objects, without requiring a named one to exist.
func (s *selection) name(ctx context.Context, conn *connection, targets []target, all bool) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, t := range targets {
		switch {
		case t.name != "" && all:
			return nil, exit.Usage(errors.New("a name cannot be combined with --all; drop one of them"))
		case t.name != "":
			objects = append(objects, t.object(conn.namespace, t.name))
		case all || s.labels != "":
			found, err := s.read(ctx, conn, t)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
		default:
			return nil, exit.Usage(fmt.Errorf("which %s? Give a name, --selector or --all", t.plural))
		}
	}
	return objects, nil
}

// waitCondition says why an object, nil when it is absent, is not yet as wanted. Empty means that it is.
type waitCondition func(object *unstructured.Unstructured) (unmet string)

func isGone(object *unstructured.Unstructured) string {
	switch {
	case object == nil:
		return ""
	case object.GetDeletionTimestamp() != nil:
		return "it is held by the finalizers " + strings.Join(object.GetFinalizers(), ", ")
	default:
		return "it still exists"
	}
}

func parseWaitCondition(text string) (waitCondition, error) {
	form, rest, _ := strings.Cut(text, "=")
	var unmet waitCondition
	switch {
	case text == "delete":
		return isGone, nil
	case text == "create":
		unmet = func(*unstructured.Unstructured) string { return "" }
	case form == "condition" && rest != "":
		conditionType, status, given := strings.Cut(rest, "=")
		if !given {
			status = string(metav1.ConditionTrue)
		}
		unmet = hasCondition(conditionType, status)
	case form == "jsonpath" && strings.Contains(rest, "}"):
		end := strings.Index(rest, "}=") + 1
		if end == 0 {
			end = len(rest)
		}
		path := jsonpath.New("wait").AllowMissingKeys(true)
		if err := path.Parse(rest[:end]); err != nil {
			return nil, fmt.Errorf("--for %s: %w", text, err)
		}
		wanted, given := strings.CutPrefix(rest[end:], "=")
		unmet = func(object *unstructured.Unstructured) string {
			var value strings.Builder
			if err := path.Execute(&value, object.Object); err != nil {
				return err.Error()
			}
			if given && value.String() == wanted || !given && value.Len() > 0 {
				return ""
			}
			return fmt.Sprintf("%s is %q", rest[:end], value.String())
		}
	default:
		return nil, fmt.Errorf("--for %q is not a condition; use condition=TYPE[=STATUS], jsonpath={PATH}[=VALUE], create or delete", text)
	}
	return func(object *unstructured.Unstructured) string {
		if object == nil {
			return "it does not exist"
		}
		return unmet(object)
	}, nil
}

func hasCondition(conditionType, status string) waitCondition {
	return func(object *unstructured.Unstructured) string {
		observed := commonStatusOf(object)
		if observed.ObservedGeneration != 0 && observed.ObservedGeneration < object.GetGeneration() {
			return "its controller has not seen the latest spec"
		}
		for _, condition := range observed.Conditions {
			if !strings.EqualFold(condition.Type, conditionType) {
				continue
			}
			if strings.EqualFold(string(condition.Status), status) {
				return ""
			}
			return strings.TrimSuffix(fmt.Sprintf("%s is %s (%s): %s", condition.Type, condition.Status, condition.Reason, condition.Message), ": ")
		}
		return "it has no condition " + conditionType
	}
}

// commonStatusOf reads the conditions of any kind. A status of another shape has none.
func commonStatusOf(object *unstructured.Unstructured) v1.CommonStatus {
	var shape struct {
		Status v1.CommonStatus `json:"status"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &shape) != nil {
		return v1.CommonStatus{}
	}
	return shape.Status
}

// readyMessage is what an object's Ready condition says.
func readyMessage(status v1.CommonStatus) string {
	if ready := meta.FindStatusCondition(status.Conditions, v1.ConditionReady); ready != nil {
		return ready.Message
	}
	return ""
}

func (c *connection) await(ctx context.Context, named *unstructured.Unstructured, condition waitCondition, deadline time.Time) error {
	waiting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var unmet string
	err := c.until(waiting, func() (bool, error) {
		object := named.DeepCopy()
		err := c.Get(ctx, client.ObjectKeyFromObject(named), object)
		if apierrors.IsNotFound(err) {
			object, err = nil, nil
		}
		unmet = condition(object)
		return unmet == "", err
	}, kind{GroupVersionKind: named.GroupVersionKind()}.list())
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("timed out waiting for %s: %s", nameOf(named), unmet)
	}
	return err
}
