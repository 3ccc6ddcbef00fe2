package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"sluice.dev/sluice/internal/listener"
)

const maxForm = 1 << 20

// keys are derived from one secret, which none of them gives away.
type keys struct {
	token, session string
	// base is the path of all pages, and of the cookie. Cookies ignore ports, so only
	// a path that cannot be guessed keeps this one from other servers of the machine.
	base string
}

func keysOf(secret string) keys {
	derive := func(purpose string, size int) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(purpose))
		return hex.EncodeToString(mac.Sum(nil)[:size])
	}
	return keys{token: derive("token", 16), session: derive("session", 16), base: listener.DashboardRoute + derive("path", 8) + "/"}
}

// Link opens the dashboard that is mounted with this secret. A namespace narrows its lists.
func Link(listenerURL, secret, namespace string) string {
	link := listenerURL + listener.DashboardRoute + "?token=" + keysOf(secret).token
	if namespace != "" {
		link += "&namespace=" + url.QueryEscape(namespace)
	}
	return link
}

func sourceHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// guard lets through only same-site requests, to a name that cannot be rebound, with the cookie.
func (d *dashboard) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	headers := map[string]string{
		"Content-Security-Policy": "default-src 'none'; style-src " + sourceHash(style) + "; script-src " + sourceHash(script) +
			"; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
		"Cache-Control":                "no-store",
		"Cross-Origin-Opener-Policy":   "same-origin",
		"Cross-Origin-Resource-Policy": "same-origin",
		"Referrer-Policy":              "same-origin",
		"X-Content-Type-Options":       "nosniff",
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		switch {
		case !isFixedHost(r.Host):
			d.refuse(w, http.StatusForbidden, "The dashboard does not answer to this name", "Open it by its IP address, or as `localhost`.")
		case origins.Check(r) != nil:
			d.refuse(w, http.StatusForbidden, "This request came from another site", "Nothing was changed. Use the dashboard's own buttons.")
		case r.Method == http.MethodGet && hmac.Equal([]byte(r.URL.Query().Get("token")), []byte(d.keys.token)):
			d.signIn(w, r)
		case !d.hasSession(r):
			d.refuse(w, http.StatusUnauthorized, "This page needs your link",
				"Run `sluice dashboard`, or open the link that `sluice up` printed. Each start makes a new one.")
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxForm)
			next.ServeHTTP(w, r)
		}
	})
}

// isFixedHost is false for any name that its owner could point at this machine.
func isFixedHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	_, err := netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost")
}

func (d *dashboard) hasSession(r *http.Request) bool {
	for _, cookie := range r.CookiesNamed(listener.DashboardCookie) {
		if hmac.Equal([]byte(cookie.Value), []byte(d.keys.session)) {
			return true
		}
	}
	return false
}

// signIn trades the token for the cookie, and takes it out of the address bar.
func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, &http.Cookie{Name: listener.DashboardCookie, Value: d.keys.session, Path: d.keys.base, HttpOnly: true, SameSite: http.SameSiteStrictMode})
	home := d.keys.base + query("namespace", r.URL.Query().Get("namespace"))
	if r.Header.Get("Sec-Fetch-Site") == "cross-site" {
		// A browser withholds a strict cookie from a redirect that began elsewhere, but not from a refresh.
		w.Header().Set("Refresh", "0; url="+home)
		d.refuse(w, http.StatusOK, "Opening the dashboard", "")
		return
	}
	http.Redirect(w, r, home, http.StatusSeeOther)
}

// refuse answers with a page that tells nothing, not even the pages' path.
func (d *dashboard) refuse(w http.ResponseWriter, status int, title, remedy string) {
	d.write(w, page{Status: status, Template: "problem", Title: title, Locked: true, Data: problem{Title: title, Remedy: remedy}})
}
