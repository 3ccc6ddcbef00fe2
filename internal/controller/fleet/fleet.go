// Package fleet runs the controllers for several clusters in one process. Each
// member has its own election, manager and routes, and shares nothing with another.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/controller/leader"
)

// Route is where a Fleet must be mounted. A member's routes are below Route + NAME.
const Route = "/clusters/"

const (
	firstPause   = time.Second
	longestPause = 30 * time.Second
)

// Member is one cluster, for as long as this replica leads there.
type Member struct {
	Name   string
	Config *rest.Config
	// Routes are served below Route + Name once Ready has been called.
	Routes *http.ServeMux
	Ready  func()
}

// Options is what a Fleet needs.
type Options struct {
	// Election is held in each member, so that a controller installed there is never doubled.
	Election leader.Options
	// Lead runs a member's controllers until ctx ends.
	Lead func(ctx context.Context, member Member) error
}

// Fleet is the set of members.
type Fleet struct {
	options Options
	running sync.WaitGroup

	mu      sync.Mutex
	members map[string]*membership
}

type membership struct {
	name   string
	config *rest.Config
	leave  context.CancelFunc
	left   chan struct{}
	// handler is nil while no replica is known to lead.
	handler atomic.Pointer[http.Handler]
}

// New returns a Fleet with no members.
func New(options Options) *Fleet { return &Fleet{options: options, members: map[string]*membership{}} }

// CheckName refuses what cannot be part of a path.
func CheckName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q cannot name a cluster; use lower-case letters, digits, dots and dashes", name)
	}
	return nil
}

// Join serves a cluster until ctx ends or it leaves. It takes the place of a
// member of that name once that has stopped. It does not wait.
func (f *Fleet) Join(ctx context.Context, name string, config *rest.Config) {
	ctx, leave := context.WithCancel(ctx)
	next := &membership{name: name, config: config, leave: leave, left: make(chan struct{})}
	f.mu.Lock()
	defer f.mu.Unlock()
	previous := f.members[name]
	f.members[name] = next
	f.running.Go(func() {
		defer close(next.left)
		if previous != nil {
			previous.leave()
			<-previous.left
		}
		f.keepServing(ctx, next)
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.members[name] == next {
			delete(f.members, name)
		}
	})
}

// Leave stops serving a cluster, and leaves its objects as they are.
func (f *Fleet) Leave(name string) {
	if member := f.member(name); member != nil {
		member.leave()
	}
}

// Wait returns when the contexts of all members have ended and their controllers have stopped.
func (f *Fleet) Wait() { f.running.Wait() }

func (f *Fleet) member(name string) *membership {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[name]
}

func (f *Fleet) keepServing(ctx context.Context, m *membership) {
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := f.serve(ctx, m)
		if ctx.Err() != nil {
			break
		}
		if time.Since(began) > longestPause {
			pause = firstPause
		}
		slog.Error("cannot serve a cluster; trying again", "cluster", m.name, "error", err, "in", pause.String())
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	slog.Info("no longer serving a cluster", "cluster", m.name)
}

// serve is one term. A lost lease must not end the process, which other
// clusters need, so the term's connection is cut instead and its work is awaited.
func (f *Fleet) serve(ctx context.Context, m *membership) error {
	if err := ensureNamespace(ctx, m.config, f.options.Election.Namespace); err != nil {
		return err
	}
	election, err := leader.New(m.config, f.options.Election)
	if err != nil {
		return err
	}
	m.handler.Store(new(http.Handler(election)))

	var over atomic.Bool
	var working sync.Mutex
	member := Member{Name: m.name, Config: rest.CopyConfig(m.config), Routes: http.NewServeMux()}
	member.Config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fenced{next, &over} })
	member.Routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	member.Ready = func() {
		slog.Info("leading", "cluster", m.name)
		m.handler.Store(new(http.StripPrefix(Route+m.name, member.Routes)))
	}
	err = election.Run(ctx, func(ctx context.Context) error {
		working.Lock()
		defer working.Unlock()
		if over.Load() {
			return nil
		}
		return f.options.Lead(ctx, member)
	})
	over.Store(true)
	working.Lock()
	defer working.Unlock()
	m.handler.Store(nil)
	return err
}

type fenced struct {
	next http.RoundTripper
	over *atomic.Bool
}

func (f fenced) RoundTrip(request *http.Request) (*http.Response, error) {
	if !f.over.Load() {
		return f.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close() // a RoundTripper must, also when it fails
	}
	return nil, errors.New("this replica no longer leads in the cluster")
}

// ensureNamespace makes room for the Lease. An account that may not is taken to have been given the namespace.
func ensureNamespace(ctx context.Context, config *rest.Config, name string) error {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, longestPause)
	defer cancel()
	_, err = core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("creating the namespace %s: %w", name, err)
	}
	return nil
}

// ServeHTTP passes a request to its cluster's controllers, or to the replica that runs them.
func (f *Fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, Route), "/")
	member := f.member(name)
	if member == nil {
		http.Error(w, "this controller serves no cluster of that name", http.StatusNotFound)
	} else if handler := member.handler.Load(); handler != nil {
		(*handler).ServeHTTP(w, r)
	} else {
		w.Header().Set("Retry-After", "1")
		http.Error(w, "the cluster cannot be served at the moment; see the controller's log", http.StatusServiceUnavailable)
	}
}
