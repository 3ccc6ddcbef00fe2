// Package gittest serves real git repositories on loopback, for tests.
package gittest

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"sluice.dev/sluice/internal/testkit"
)

// Server is git's own HTTP server for the repositories on this machine, with switches for faults.
type Server struct {
	// Listings and Fetches count requests.
	Listings, Fetches atomic.Int64
	// Sent counts the bytes of all fetches.
	Sent atomic.Int64
	// Hang makes the server accept requests and never answer them.
	Hang atomic.Bool
	// Hung counts those requests.
	Hung atomic.Int64
	// Token, if set, is the password that every request needs.
	Token atomic.Pointer[string]

	server  *httptest.Server
	backend cgi.Handler
}

// Serve starts a server on plain HTTP.
func Serve(t testing.TB) *Server { return serve(t, httptest.NewServer) }

// ServeTLS starts a server whose certificate only CA vouches for.
func ServeTLS(t testing.TB) *Server { return serve(t, httptest.NewTLSServer) }

func serve(t testing.TB, start func(http.Handler) *httptest.Server) *Server {
	t.Helper()
	s := &Server{backend: cgi.Handler{Path: testkit.Program(t, "git"), Args: []string{"http-backend"}, Stderr: &testkit.Buffer{},
		Env: []string{"GIT_PROJECT_ROOT=/", "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}}}
	s.server = start(s)
	t.Cleanup(func() {
		s.server.CloseClientConnections()
		s.server.Close()
	})
	return s
}

// URL is the address of a repository.
func (s *Server) URL(repo *testkit.Repo) string { return s.server.URL + repo.Dir }

// CA is the server's certificate in PEM form.
func (s *Server) CA() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw}))
}

func (s *Server) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	if strings.HasSuffix(request.URL.Path, "/info/refs") {
		s.Listings.Add(1)
	} else {
		s.Fetches.Add(1)
		response = counter{response, &s.Sent}
	}
	_, password, _ := request.BasicAuth()
	switch token := s.Token.Load(); {
	case s.Hang.Load():
		s.Hung.Add(1)
		// The server notices that a client has gone only once the body is read.
		_, _ = io.Copy(io.Discard, request.Body)
		<-request.Context().Done()
	case token != nil && password != *token:
		http.Error(response, "refused "+password, http.StatusUnauthorized)
	default:
		s.backend.ServeHTTP(response, request)
	}
}

type counter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c counter) Write(data []byte) (int, error) {
	c.bytes.Add(int64(len(data)))
	return c.ResponseWriter.Write(data)
}
