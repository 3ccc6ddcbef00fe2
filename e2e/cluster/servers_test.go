//go:build cluster

package cluster_test

import (
	"fmt"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/gittest"
)

// serve makes a handler reachable from pods, and returns its HOST:PORT.
func serve(t testing.TB, handler http.Handler) string {
	t.Helper()
	socket, err := net.Listen("tcp", net.JoinHostPort(hostIP, "0"))
	testkit.Must(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(func() { _ = server.Close() })
	return socket.Addr().String()
}

// remote is a repository that the controller can clone.
type remote struct {
	*testkit.Repo
	server *gittest.Server
	url    string
}

func newRemote(t testing.TB) remote {
	r := remote{Repo: testkit.NewRepo(t), server: gittest.Serve(t)}
	r.url = "http://" + serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasPrefix(path.Clean(request.URL.Path), r.Dir+"/") {
			http.NotFound(w, request)
			return
		}
		r.server.ServeHTTP(w, request)
	})) + r.Dir
	return r
}

// witness counts how often steps pass a point, and holds them at some.
type witness struct {
	t   testing.TB
	url string

	mu     sync.Mutex
	counts map[string]int
	gates  map[string]chan struct{}
}

func newWitness(t testing.TB, held ...string) *witness {
	w := &witness{t: t, counts: map[string]int{}, gates: map[string]chan struct{}{}}
	for _, point := range held {
		w.gates[point] = make(chan struct{})
	}
	w.url = "http://" + serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		point := strings.TrimPrefix(r.URL.Path, "/")
		w.mu.Lock()
		w.counts[point]++
		w.mu.Unlock()
		if gate := w.gates[point]; gate != nil {
			select {
			case <-gate:
			case <-r.Context().Done():
			}
		}
	}))
	return w
}

// pass is the shell command that passes a point.
func (w *witness) pass(point string) string { return "wget -q -O- " + w.url + "/" + point }

func (w *witness) count(point string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[point]
}

func (w *witness) await(point string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		if w.count(point) == 0 {
			return fmt.Errorf("nothing has reached %s", point)
		}
		return nil
	})
}

func (w *witness) release(point string) { close(w.gates[point]) }

func (w *witness) expectOnce(points ...string) {
	w.t.Helper()
	for _, point := range points {
		if count := w.count(point); count != 1 {
			w.t.Errorf("%s ran %d times", point, count)
		}
	}
}
