package live

import (
	"fmt"
	"strings"
	"testing"
)

func TestKubeconfigMustBeSelfContained(t *testing.T) {
	kubeconfig := func(cluster, user string) []byte {
		return fmt.Appendf(nil, `
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://cluster.example", %s}}]
users: [{name: u, user: {%s}}]`, cluster, user)
	}
	for want, content := range map[string][]byte{
		"sets certificate-authority": kubeconfig("certificate-authority: ca.crt", ""),
		"sets exec":                  kubeconfig("", "exec: {command: plugin}"),
		"sets auth-provider":         kubeconfig("", "auth-provider: {name: oidc}"),
		"sets tokenFile":             kubeconfig("", "tokenFile: token"),
		"sets client-certificate":    kubeconfig("", "client-certificate: tls.crt"),
		"sets client-key":            kubeconfig("", "client-key: tls.key"),
		"does not parse":             []byte("users: hunter2"),
		"no current context":         []byte("{}"),
	} {
		if _, err := remoteConfig(content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
	if config, err := remoteConfig(kubeconfig("", "token: t")); err != nil || config.BearerToken != "t" {
		t.Errorf("an inline token gave %v, %v", config, err)
	}
}
