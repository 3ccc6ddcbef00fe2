package call

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"sluice.dev/sluice/internal/flow/expr"
	"sluice.dev/sluice/internal/flow/machine"
	"sluice.dev/sluice/internal/flow/openapi"
	"sluice.dev/sluice/internal/flow/value"
)

// credentials are what one request signs in with. Any may be empty.
type credentials struct {
	username, password, token string
	key                       string
	keyPlace                  openapi.Parameter
	grant                     *grant
}

// authorize uses the function's authRef, else the properties that Kogito would use.
func (c *Client) authorize(request *http.Request, s settings, data any, scope *expr.Scope) *machine.Failure {
	all := []credentials{s.ownCredentials()}
	for _, scheme := range s.function.HTTP.Security {
		all = append(all, s.schemeCredentials(scheme, scope.Workflow.Headers))
	}
	if s.function.Auth != nil {
		declared, err := s.declaredCredentials(data, scope)
		if err != nil {
			return machine.FailWith(machine.Other, err)
		}
		all = append(all, declared)
	}
	for _, given := range all {
		if given.grant != nil {
			var failure *machine.Failure
			if given.token, failure = c.token(given.grant); failure != nil {
				return failure
			}
		}
		given.apply(request)
	}
	return nil
}

// signsIn reports whether a call may carry credentials, which the service's answer could repeat.
func (s settings) signsIn(base *url.URL) bool {
	own := s.ownCredentials()
	return s.function.Auth != nil || len(s.function.HTTP.Security) > 0 || own.username+own.token+own.key != "" ||
		base.User != nil || base.RawQuery != "" || strings.Contains(s.function.HTTP.Path, "?")
}

func (c credentials) apply(request *http.Request) {
	if c.username != "" {
		request.SetBasicAuth(c.username, c.password)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(strings.TrimPrefix(c.token, "Bearer ")))
	}
	switch name := c.keyPlace.Name; {
	case c.key == "" || name == "":
	case c.keyPlace.In == openapi.InQuery:
		request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+url.Values{name: {c.key}}.Encode(), "&")
	case c.keyPlace.In == openapi.InCookie:
		request.AddCookie(&http.Cookie{Name: name, Value: c.key})
	default:
		request.Header.Set(name, c.key)
	}
}

func (s settings) ownCredentials() credentials {
	return credentials{
		username: s.own("username"), password: s.own("password"), token: s.own("access_token"),
		key: strings.TrimSpace(s.own("api_key_prefix") + " " + s.own("api_key")), keyPlace: openapi.Parameter{Name: "X-API-KEY"},
	}
}

func (s settings) schemeCredentials(scheme openapi.Scheme, headers map[string]string) credentials {
	read := func(name string) string { return s.auth(scheme, name) }
	if read("token-propagation") == "true" {
		return credentials{token: headers[strings.ToLower(cmp.Or(read("header-name"), "authorization"))]}
	}
	found := credentials{username: read("username"), password: read("password"), token: read("bearer-token"), key: read("api-key"), keyPlace: scheme.Key}
	client := func(name string) string { return s.oidc(scheme, name) }
	if client("client-id") == "" {
		return found
	}
	found.grant = &grant{
		Authority: cmp.Or(client("auth-server-url"), scheme.TokenURL), ClientID: client("client-id"),
		Secret: cmp.Or(client("credentials.secret"), client("credentials.client-secret.value")),
		Form:   url.Values{"scope": nonEmpty(strings.ReplaceAll(client("scopes"), ",", " "))},
	}
	if path := client("token-path"); strings.Contains(path, "://") {
		found.grant.Authority = path
	} else if path != "" {
		found.grant.Authority = strings.TrimSuffix(found.grant.Authority, "/") + "/" + strings.TrimPrefix(path, "/")
	}
	switch client("grant.type") {
	case "password":
		found.grant.usePassword(client("grant-options.password.username"), client("grant-options.password.password"))
	case "exchange":
		found.grant.useExchange(strings.TrimPrefix(headers["authorization"], "Bearer "))
	}
	return found
}

func (s settings) declaredCredentials(data any, scope *expr.Scope) (credentials, error) {
	auth := s.function.Auth
	evaluated, err := auth.Properties.Eval(data, scope)
	if text, isText := evaluated.(string); isText {
		// It is a secret that holds the properties as JSON, or the name of one.
		evaluated, _ = value.Decode([]byte(cmp.Or(s.config.First(text), text)))
	}
	properties, isObject := evaluated.(value.Object)
	if err != nil || !isObject {
		return credentials{}, cmp.Or(err, fmt.Errorf("the properties of the auth %q are not an object", auth.Name))
	}
	read := func(name string) string {
		if properties[name] == nil {
			return ""
		}
		return strings.Join(texts(properties[name]), " ")
	}
	required := map[string]string{"basic": "username", "bearer": "token", "oauth2": "clientId"}[auth.Scheme]
	switch {
	case read(required) == "":
		return credentials{}, fmt.Errorf("the %s of the auth %q is empty; set the secret that it reads", required, auth.Name)
	case auth.Scheme != "oauth2":
		return credentials{username: read("username"), password: read("password"), token: read("token")}, nil
	}
	g := &grant{Authority: read("authority"), ClientID: read("clientId"), Secret: read("clientSecret"), Form: url.Values{
		"scope": nonEmpty(read("scopes")), "audience": strings.Fields(read("audiences")),
		"requested_subject": nonEmpty(read("requestedSubject")), "requested_issuer": nonEmpty(read("requestedIssuer")),
	}}
	for _, scheme := range s.function.HTTP.Security {
		g.Authority = cmp.Or(g.Authority, scheme.TokenURL)
	}
	switch read("grantType") {
	case "password":
		g.usePassword(read("username"), read("password"))
	case "tokenExchange":
		g.useExchange(read("subjectToken"))
	}
	return credentials{grant: g}, nil
}

func nonEmpty(text string) []string {
	if text == "" {
		return nil
	}
	return []string{text}
}

// grant is a request for an OAuth2 token; by default, with client credentials.
type grant struct {
	// Authority is the token endpoint, or an OpenID issuer that names one.
	Authority, ClientID, Secret string
	Form                        url.Values
}

func (g *grant) usePassword(username, password string) {
	g.Form["grant_type"], g.Form["username"], g.Form["password"] = []string{"password"}, []string{username}, []string{password}
}

func (g *grant) useExchange(subjectToken string) {
	g.Form.Set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
	g.Form["subject_token"] = nonEmpty(subjectToken)
	g.Form.Set("subject_token_type", "urn:ietf:params:oauth:token-type:access_token")
}

// mostTokens bounds the cache, since an exchange has a token for each caller.
const mostTokens = 1024

// token returns a cached token while it is valid.
func (c *Client) token(g *grant) (string, *machine.Failure) {
	identity := fmt.Sprintf("%q", []string{g.Authority, g.ClientID, g.Secret, g.Form.Encode()})
	c.mu.Lock()
	source := c.tokens[identity]
	if source == nil {
		if len(c.tokens) >= mostTokens {
			clear(c.tokens)
		}
		source = oauth2.ReuseTokenSource(nil, issuer{grant: g, http: &http.Client{Transport: c.http.Transport, CheckRedirect: stayOnHost, Timeout: defaultTimeout}})
		c.tokens[identity] = source
	}
	c.mu.Unlock()
	token, err := source.Token()
	what := fmt.Sprintf("getting a token for the client %q", g.ClientID)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its body may repeat the credentials.
		failure := machine.Fail(machine.Refused, "%s: the answer was %s %s", what, refusal.Response.Status, refusal.ErrorCode)
		failure.Status = refusal.Response.StatusCode
		return "", failure
	}
	if err != nil {
		return "", noAnswer(what, err)
	}
	return token.AccessToken, nil
}

type issuer struct {
	*grant
	http *http.Client
}

func (i issuer) Token() (*oauth2.Token, error) {
	if i.Authority == "" {
		return nil, errors.New("the auth has no authority")
	}
	config := clientcredentials.Config{ClientID: i.ClientID, ClientSecret: i.Secret, TokenURL: i.endpoint(), EndpointParams: i.Form}
	return config.Token(context.WithValue(context.Background(), oauth2.HTTPClient, i.http))
}

// endpoint asks an OpenID issuer for its token endpoint. Any other authority is taken to be the endpoint.
func (i issuer) endpoint() string {
	if strings.HasSuffix(i.Authority, "token") {
		return i.Authority
	}
	response, err := i.http.Get(strings.TrimSuffix(i.Authority, "/") + "/.well-known/openid-configuration")
	if err != nil {
		return i.Authority
	}
	defer func() { _ = response.Body.Close() }()
	var discovered struct {
		Endpoint string `json:"token_endpoint"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&discovered) // then it is no issuer
	return cmp.Or(discovered.Endpoint, i.Authority)
}
