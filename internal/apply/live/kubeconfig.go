package live

import (
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// remoteConfig reads a tenant's kubeconfig. One that named a program or a file
// would run it, or send its content, with the control plane's rights.
func remoteConfig(content []byte) (*rest.Config, error) {
	loaded, err := clientcmd.Load(content)
	if err != nil {
		// The parser's own message can quote the credentials.
		return nil, errors.New("the kubeconfig does not parse; store the output of `kubectl config view --minify --flatten`")
	}
	if field := outsideReference(loaded); field != "" {
		return nil, fmt.Errorf("the kubeconfig sets %s, which would use a program or file of the control plane; "+
			"use an inline token, or certificates as written by `kubectl config view --minify --flatten`", field)
	}
	if loaded.CurrentContext == "" && len(loaded.Contexts) == 1 {
		for name := range loaded.Contexts {
			loaded.CurrentContext = name
		}
	}
	if loaded.Contexts[loaded.CurrentContext] == nil {
		return nil, errors.New("the kubeconfig has no current context; set current-context to one of its contexts")
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, loaded.CurrentContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig is not usable: %w", err)
	}
	return config, nil
}

func outsideReference(config *clientcmdapi.Config) string {
	for _, cluster := range config.Clusters {
		if cluster.CertificateAuthority != "" {
			return "certificate-authority"
		}
	}
	for _, user := range config.AuthInfos {
		switch {
		case user.Exec != nil:
			return "exec"
		case user.AuthProvider != nil:
			return "auth-provider"
		case user.TokenFile != "":
			return "tokenFile"
		case user.ClientCertificate != "":
			return "client-certificate"
		case user.ClientKey != "":
			return "client-key"
		}
	}
	return ""
}

// RemoteConfig reads the kubeconfig of an Access that Kubeconfig made. It refuses one that names a program or a file.
func (a Access) RemoteConfig() (*rest.Config, error) { return remoteConfig([]byte(a.kubeconfig)) }
