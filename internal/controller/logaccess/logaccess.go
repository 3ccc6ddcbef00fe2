// Package logaccess lets whoever may get a run read its log, on a cluster.
//
// The API server's proxy does not tell a Service who is calling, and a client
// certificate cannot be passed on. So the controller writes a short-lived
// ticket on the run, and the caller proves its right by reading it from there.
package logaccess

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/runlog"
)

const (
	// Annotation holds a run's ticket: its expiry, a space, and a random word.
	Annotation = v1.Group + "/log-ticket"
	// Validity is how long a reader's access can outlast its RBAC.
	Validity = 5 * time.Minute

	header = "X-Sluice-Log-Ticket"
	// attempts allows for a ticket that is replaced just after it was read.
	attempts = 4
)

// Guard admits requests for runlog.Route that carry the run's ticket.
type Guard struct {
	// Reader must not be a cache.
	Reader client.Reader
	Writer client.Writer
	Clock  clock.PassiveClock
	Logs   http.Handler
}

func readRun(ctx context.Context, reader client.Reader, id runlog.ID) (*metav1.PartialObjectMetadata, error) {
	run := &metav1.PartialObjectMetadata{}
	run.SetGroupVersionKind(v1.GroupVersion.WithKind(id.Kind))
	if id.Kind != "BuildRun" && id.Kind != "PolicyWorkflowRun" {
		return nil, fs.ErrNotExist
	}
	err := reader.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, run)
	if apierrors.IsNotFound(err) || err == nil && string(run.UID) != id.UID {
		return nil, fs.ErrNotExist
	}
	return run, err
}

func (g Guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := runlog.ID{Kind: r.PathValue("kind"), Namespace: r.PathValue("namespace"), Name: r.PathValue("name"), UID: r.PathValue("uid")}
	admitted, err := g.admit(r.Context(), id, r.Header.Get(header))
	switch {
	case admitted:
		g.Logs.ServeHTTP(w, r)
	case err != nil && !errors.Is(err, fs.ErrNotExist) && !apierrors.IsConflict(err):
		http.Error(w, "the run's ticket could not be checked", http.StatusServiceUnavailable)
	default:
		// The same for a run that does not exist, so that nobody learns which do.
		http.Error(w, "send the run's annotation "+Annotation+" as the header "+header, http.StatusPreconditionRequired)
	}
}

// admit puts a ticket on a run that has no valid one.
func (g Guard) admit(ctx context.Context, id runlog.ID, shown string) (bool, error) {
	run, err := readRun(ctx, g.Reader, id)
	if err != nil {
		return false, err
	}
	ticket, now := run.Annotations[Annotation], g.Clock.Now()
	written, _, _ := strings.Cut(ticket, " ")
	if expiry, err := time.Parse(time.RFC3339, written); err == nil && expiry.After(now) && expiry.Before(now.Add(2*Validity)) {
		return subtle.ConstantTimeCompare([]byte(ticket), []byte(shown)) == 1, nil
	}
	before := run.DeepCopy()
	metav1.SetMetaDataAnnotation(&run.ObjectMeta, Annotation, now.Add(Validity).UTC().Format(time.RFC3339)+" "+rand.Text())
	return false, g.Writer.Patch(ctx, run, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// Caller reads logs as one user.
type Caller struct {
	// API reads runs with the user's rights.
	API client.Reader
	// HTTP reaches the controller's listener at URL.
	HTTP *http.Client
	URL  string
}

// outOfReach is a controller that does not answer. To a reader that is a log that cannot be had.
type outOfReach struct{ cause error }

func (o outOfReach) Error() string {
	return fmt.Sprintf("the controller does not answer (%v); its --url must be one that you can reach", o.cause)
}

func (outOfReach) Is(target error) bool { return target == fs.ErrNotExist }

// Read gives a log's lines to emit. The error wraps fs.ErrNotExist if the run has no log, or the controller is out of reach.
func (c Caller) Read(ctx context.Context, id runlog.ID, query runlog.Query, emit func(runlog.Line) error) error {
	for attempt := 1; ; attempt++ {
		run, err := readRun(ctx, c.API, id)
		if err != nil {
			return fmt.Errorf("reading the run %s: %w", id.Name, err)
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+runlog.URL(id, query), nil)
		if err != nil {
			return err
		}
		request.Header.Set(header, run.Annotations[Annotation])
		response, err := c.HTTP.Do(request)
		if err != nil {
			return cmp.Or[error](ctx.Err(), outOfReach{err})
		}
		if response.StatusCode != http.StatusPreconditionRequired || attempt == attempts {
			return decode(response, query, emit)
		}
		_ = response.Body.Close()
	}
}

// decode has a follower ask again, as for a log that has not begun, while the leader changes.
func decode(response *http.Response, query runlog.Query, emit func(runlog.Line) error) error {
	defer response.Body.Close()
	var emitErr error
	err := runlog.Decode(response, func(line runlog.Line) error { emitErr = emit(line); return emitErr })
	interrupted := response.StatusCode == http.StatusOK || response.StatusCode >= http.StatusBadGateway
	if err != nil && emitErr == nil && query.Follow && interrupted {
		return errors.Join(fs.ErrNotExist, err)
	}
	return err
}
