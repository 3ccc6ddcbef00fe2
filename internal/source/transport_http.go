package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/limits/egress"
)

// HTTPClient returns a client that trusts the PEM certificates in ca beside the system's.
func HTTPClient(ca string) (*http.Client, error) {
	if ca == "" {
		return &http.Client{Transport: http.DefaultTransport}, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM([]byte(ca)) {
		return nil, Errorf(InvalidCredentials, "ca.crt holds no certificate; it must be in PEM form, starting with -----BEGIN CERTIFICATE-----")
	}
	private := http.DefaultTransport.(*http.Transport).Clone()
	private.TLSClientConfig = &tls.Config{RootCAs: roots}
	return &http.Client{Transport: private}, nil
}

func httpDialer(address Address, credentials Credentials, hosts limits.Hosts) (dialer, error) {
	client, err := HTTPClient(credentials.CA)
	if err != nil {
		return nil, err
	}
	client.Transport = egress.Guard(hosts, client.Transport)
	plain := url.URL{Scheme: address.Scheme, Host: address.Host, Path: strings.TrimSuffix(address.Path, "/")}
	return func(context.Context) (session, error) {
		// A session rewrites its endpoint on a redirect, so each gets its own.
		endpoint, err := transport.NewEndpoint(plain.String())
		if err != nil {
			return nil, err
		}
		return githttp.NewClient(client).NewUploadPackSession(endpoint, httpAuth(address, credentials))
	}, nil
}

func httpAuth(address Address, credentials Credentials) transport.AuthMethod {
	switch {
	case credentials.BearerToken != "":
		return &githttp.TokenAuth{Token: credentials.BearerToken}
	case credentials.Password != "":
		// Forges ignore the name that comes with a token, but want one.
		return &githttp.BasicAuth{Username: cmp.Or(credentials.Username, address.Username, "x-access-token"), Password: credentials.Password}
	case credentials.Username != "" || address.Username != "":
		return &githttp.BasicAuth{Username: cmp.Or(credentials.Username, address.Username), Password: address.Password}
	}
	return nil
}

// httpStatus returns the status of an unexpected response, without its body.
func httpStatus(err error) string {
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpected.Err
	}
	if response, ok := errors.AsType[*githttp.Err](err); ok {
		return fmt.Sprintf("%d %s", response.StatusCode(), http.StatusText(response.StatusCode()))
	}
	return ""
}
