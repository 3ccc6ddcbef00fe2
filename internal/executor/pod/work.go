package pod

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sluice.dev/sluice/internal/actions/lifetime"
	"sluice.dev/sluice/internal/executor"
	"sluice.dev/sluice/internal/executor/agent"
)

const (
	pause = 500 * time.Millisecond
	// requestLimit bounds a request to the API that nobody else would end.
	requestLimit = 10 * time.Second
)

// work is one pod, from its creation or rediscovery to its removal.
type work struct {
	*Executor
	owner   executor.Owner
	name    string
	layout  layout
	session *session
	// waiting shows why the pod has not started, or with an empty reason that it has.
	waiting func(reason string)
	shown   string
	// node is empty until the pod has one.
	node string
}

func (w *work) key() client.ObjectKey {
	return client.ObjectKey{Namespace: w.owner.Namespace, Name: w.name}
}

func (w *work) show(reason string) {
	if reason != w.shown {
		w.shown = reason
		w.waiting(reason)
	}
}

// run returns the agent's result, a *Trouble, or the cause with which life ended.
func (w *work) run(life lifetime.Span) (result agent.Result, err error) {
	w.session.listener, w.session.ended, w.session.life = rand.Text(), make(chan ending, 1), life.Hard
	defer func() {
		w.sessions.CompareAndDelete(w.key(), w.session)
		w.session.close()
		Metrics.WithLabelValues(reasonOf(err)).Inc()
	}()
	pod, err := w.startPatiently(life.Soft)
	if err != nil {
		return result, err
	}
	return w.await(life, pod)
}

func reasonOf(err error) string {
	if trouble, ok := errors.AsType[*Trouble](err); ok {
		return trouble.Reason
	} else if err != nil {
		return "Stopped"
	}
	return "Reported"
}

// startPatiently rides out a full quota and an API that is away.
func (w *work) startPatiently(ctx context.Context) (*corev1.Pod, error) {
	if own, err := netip.ParseAddrPort(w.options.Address); err != nil || own.Addr().IsLoopback() {
		return nil, fmt.Errorf("no pod can reach the controller at %s; start it with --listen and --advertise for an IP address that pods reach", w.options.Address)
	}
	secret, err := w.secret()
	if err != nil {
		return nil, err
	}
	for giveUp := time.Now().Add(w.options.ScheduleTimeout); ; {
		pod, err := w.start(ctx, secret.DeepCopy())
		if err == nil {
			return pod, nil
		}
		trouble := &Trouble{Reason: ReasonRefused, Message: err.Error()}
		if ctx.Err() == nil && (isFinal(err) || time.Now().After(giveUp)) {
			return nil, trouble
		}
		w.show(trouble.Error())
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func isFinal(err error) bool {
	// A new namespace has no default service account for a moment.
	passes := strings.Contains(err.Error(), "exceeded quota") || strings.Contains(err.Error(), "looking up service account")
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) && !passes
}

// start creates what an earlier controller has not.
func (w *work) start(ctx context.Context, secret *corev1.Secret) (*corev1.Pod, error) {
	if !w.layout.network {
		if err := w.ensurePolicy(ctx, w.owner.Namespace); err != nil {
			return nil, fmt.Errorf("creating the NetworkPolicy %s: %w", PolicyName, err)
		}
	}
	secret, err := createOrGet(ctx, w.options.API, secret)
	if err != nil {
		return nil, err
	}
	w.session.admit(string(secret.Data[tokenKey]))
	w.sessions.Store(w.key(), w.session)
	pod, err := createOrGet(ctx, w.options.API, w.pod(secret))
	if err != nil || w.callsHere(pod) {
		return pod, err
	}
	// With no Service in between, a pod knows only the address of the controller that started it.
	if err := w.options.API.Delete(ctx, pod); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	return nil, fmt.Errorf("an earlier %s calls an address that the controller no longer has, and is being replaced", pod.Name)
}

func (w *work) callsHere(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Env, w.taskURL()) })
}

func createOrGet[T any, P interface {
	*T
	client.Object
}](ctx context.Context, api client.Client, wanted P) (P, error) {
	refused := api.Create(ctx, wanted)
	// A full quota answers before a taken name does.
	if !apierrors.IsAlreadyExists(refused) && !apierrors.IsForbidden(refused) {
		return wanted, refused
	}
	found := P(new(T))
	switch err := api.Get(ctx, client.ObjectKeyFromObject(wanted), found); {
	case err != nil:
		return nil, refused
	case found.GetDeletionTimestamp() != nil:
		return nil, fmt.Errorf("an earlier %s is still being deleted", found.GetName())
	}
	return found, nil
}

func (w *work) await(life lifetime.Span, pod *corev1.Pod) (agent.Result, error) {
	ctx, stop := context.WithCancel(life.Hard)
	defer stop()
	changes := make(chan *corev1.Pod)
	go w.follow(ctx, pod.DeepCopy(), changes)
	defer w.starting.note(w.key(), "")
	ticks := time.NewTicker(pause)
	defer ticks.Stop()
	vigil := &vigil{troubles: Troubles{ScheduleTimeout: w.options.ScheduleTimeout}, began: time.Now()}
	for cancelled := life.Soft.Done(); ; {
		select {
		case end := <-w.session.ended:
			return end.result, end.err
		case <-life.Hard.Done():
			return agent.Result{}, life.Cause()
		case <-cancelled:
			// A controller that is stopping must not take the job with it.
			if cancelled = nil; w.lifetime.Err() != nil || !w.session.cancel(life.Cause()) {
				return agent.Result{}, life.Cause()
			}
		case pod = <-changes:
		case <-ticks.C:
		}
		if pod == nil {
			return w.session.resultOr(deleted(w.name))
		}
		heard := w.session.lastHeard()
		if trouble := vigil.judge(pod, heard, time.Now()); trouble != nil {
			return w.session.resultOr(trouble)
		}
		if w.node = pod.Spec.NodeName; heard.IsZero() {
			w.starting.note(w.key(), w.node)
		} else {
			w.starting.note(w.key(), "")
		}
		w.show(progressOf(pod, !heard.IsZero()))
	}
}

func progressOf(pod *corev1.Pod, working bool) string {
	if working {
		return ""
	}
	if trouble := troubleOf(pod); trouble != nil {
		return trouble.Error()
	}
	return "starting pod " + pod.Name
}

// vigil decides when waiting for a pod is over.
type vigil struct {
	troubles       Troubles
	began, running time.Time
}

func (v *vigil) judge(pod *corev1.Pod, heard, now time.Time) *Trouble {
	if trouble := v.troubles.Lasting(pod, now); trouble != nil {
		return trouble
	}
	if pod.Spec.NodeName == "" && troubleOf(pod) != nil {
		v.began = now // the scheduler's refusal has a limit of its own
	}
	if v.running.IsZero() && pod.Status.Phase == corev1.PodRunning {
		v.running = now
	}
	switch {
	case v.running.IsZero() && heard.IsZero() && now.Sub(v.began) > startLimit:
		return &Trouble{Reason: ReasonUnreachable, Message: fmt.Sprintf("pod %s did not start within %v; see its events", pod.Name, startLimit)}
	case !v.running.IsZero() && now.Sub(v.running) > silenceLimit && now.Sub(heard) > silenceLimit:
		return &Trouble{Reason: ReasonUnreachable, Message: fmt.Sprintf(
			"pod %s has not reached the controller for %v; check its node, and that no NetworkPolicy is in the way", pod.Name, silenceLimit)}
	}
	return nil
}

// follow sends each new state of a pod, and nil once it is gone. It watches,
// because an evicted pod says why only in the moment before it disappears.
func (w *work) follow(ctx context.Context, pod *corev1.Pod, changes chan<- *corev1.Pod) {
	send := func(state *corev1.Pod) {
		select {
		case changes <- state:
		case <-ctx.Done():
		}
	}
	for ctx.Err() == nil {
		if events, err := w.options.API.Watch(ctx, &corev1.PodList{}, client.InNamespace(pod.Namespace), client.MatchingFields{"metadata.name": pod.Name},
			&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: pod.ResourceVersion}}); err == nil {
			for event := range events.ResultChan() {
				if state, isPod := event.Object.(*corev1.Pod); isPod {
					if send(state); event.Type == watch.Deleted {
						send(nil)
					}
				}
			}
			events.Stop()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		current := &corev1.Pod{}
		if err := w.options.API.Get(ctx, w.key(), current); apierrors.IsNotFound(err) || err == nil && current.UID != pod.UID {
			send(nil)
		} else if err == nil {
			pod.ResourceVersion = "" // its own may be too old to watch from
			send(current)
		}
	}
}
