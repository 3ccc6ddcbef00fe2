package flow_test

import (
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

// served is a host on loopback, with an embedded store and a sink.
type served struct {
	flowtest.Client
	host       *flow.Host
	sink       *flowtest.Mock
	output     *syncedText
	properties map[string]string
}

type syncedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *syncedText) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(text)
}

func (s *syncedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func embeddedStore(t *testing.T) flow.Store {
	instances, err := flow.OpenEmbedded(filepath.Join(t.TempDir(), "instances.db"))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, instances.Close()) })
	return instances
}

func newHost(t *testing.T, options flow.HostOptions) *served {
	s := &served{sink: flowtest.NewMock(t, nil), output: &syncedText{}, properties: map[string]string{}}
	if options.Store == nil {
		options.Store = embeddedStore(t)
	}
	options.Output, options.Log = s.output, slog.New(slog.NewTextHandler(s.output, nil))
	s.host = flow.NewHost(options)
	server := httptest.NewServer(s.host)
	t.Cleanup(server.Close)
	t.Cleanup(s.host.Close)
	s.Client = flowtest.Client{T: t, URL: server.URL + options.Prefix}
	return s
}

// source makes the file w.sw.yaml of a definition with the id w. More files come as pairs of name and text.
func source(definition string, more ...string) map[string][]byte {
	files := map[string][]byte{"w.sw.yaml": []byte("id: w" + definition)}
	for i := 0; i < len(more); i += 2 {
		files[more[i]] = []byte(more[i+1])
	}
	return files
}

func build(t testing.TB, definition string, more ...string) *flow.Definition {
	t.Helper()
	built, problems := flow.Load(t.Context(), flow.MapFS(source(definition, more...)), "w.sw.yaml", limits.Default())
	testkit.Must(t, problems.Err())
	return built
}

func (s *served) deploy(definition string, more ...string) *served {
	s.T.Helper()
	testkit.Must(s.T, s.host.Deploy(s.T.Context(), flow.Deployment{Definition: build(s.T, definition, more...), Properties: s.properties, Sink: s.sink.URL}))
	return s
}

func serve(t *testing.T, definition string, more ...string) *served {
	t.Helper()
	return newHost(t, flow.HostOptions{}).deploy(definition, more...)
}

func serveWithClock(t *testing.T, definition string, more ...string) (*served, *flowtest.Clock) {
	t.Helper()
	clock := flowtest.NewClock()
	return newHost(t, flow.HostOptions{Clock: clock}).deploy(definition, more...), clock
}

func (s *served) start(data string) flowtest.Reply {
	s.T.Helper()
	return s.Do("POST /w", data).Is(201)
}

func (s *served) awaitStatus(id, status string) flowtest.Reply {
	s.T.Helper()
	return s.Await("GET /w/"+id+"/history", "status", `"`+status+`"`)
}

// calling declares the function call, which posts to a mock.
func calling(mock *flowtest.Mock) string {
	return "\nfunctions: [{name: call, type: custom, operation: 'rest:post:" + mock.URL + "/'}]"
}
