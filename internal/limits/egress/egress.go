// Package egress holds HTTP requests to the allowed hosts. It is apart from limits,
// which the sandbox imports: its early look at the host must not wait for net/http.
package egress

import (
	"net/http"

	"sluice.dev/sluice/internal/limits"
)

// Guard checks each request that goes through next, and so each step of a redirect.
func Guard(hosts limits.Hosts, next http.RoundTripper) http.RoundTripper {
	if hosts == "" {
		return next
	}
	return guard{hosts, next}
}

type guard struct {
	hosts limits.Hosts
	next  http.RoundTripper
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := g.hosts.Check(request.URL.Scheme, request.URL.Host); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // a RoundTripper must, also when it fails
		}
		return nil, err
	}
	return g.next.RoundTrip(request)
}
