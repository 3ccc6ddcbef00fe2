package listener

import (
	"net/http"
	"slices"
	"strings"
)

const (
	// DashboardRoute is the one public route that is given DashboardCookie.
	DashboardRoute = "/dashboard/"
	// DashboardCookie names the dashboard's credential.
	DashboardCookie = "sluice-dashboard"
)

// dropDashboardCookie keeps the credential from a served workflow, which can read
// its request's headers, even if a client ignores the cookie's path.
func dropDashboardCookie(r *http.Request) {
	if len(r.CookiesNamed(DashboardCookie)) == 0 {
		return
	}
	pairs := slices.DeleteFunc(strings.Split(strings.Join(r.Header.Values("Cookie"), "; "), ";"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return strings.TrimSpace(name) == DashboardCookie
	})
	if r.Header.Del("Cookie"); len(pairs) > 0 {
		r.Header.Set("Cookie", strings.TrimSpace(strings.Join(pairs, ";")))
	}
}
