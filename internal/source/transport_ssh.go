package source

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

func sshDialer(address Address, credentials Credentials) (dialer, error) {
	hostPort := address.hostPort("22")
	config, err := sshConfig(address, hostPort, credentials)
	if err != nil {
		return nil, err
	}
	path := address.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	if strings.HasPrefix(path, "-") {
		return nil, Errorf(InvalidURL, "the repository's path %q would be read as an option; write it as ./%s", path, path)
	}
	command := "git-upload-pack '" + strings.NewReplacer(`'`, `'\''`, `!`, `'\!'`).Replace(path) + "'"
	return func(ctx context.Context) (session, error) {
		conn, hangUp, err := connect(ctx, hostPort)
		if err != nil {
			return nil, err
		}
		opened, err := startSSH(conn, hostPort, config, command, hangUp)
		if err != nil {
			hangUp()
			return nil, explainSSH(err, hostPort)
		}
		return opened, nil
	}, nil
}

func sshConfig(address Address, hostPort string, credentials Credentials) (*ssh.ClientConfig, error) {
	if credentials.PrivateKey == "" || credentials.KnownHosts == "" {
		return nil, Errorf(InvalidCredentials, "SSH needs a private key and the server's host key; put them under "+
			"identity and known_hosts (from ssh-keyscan) in the Secret that secretRef names")
	}
	signer, err := ssh.ParsePrivateKey([]byte(credentials.PrivateKey))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		signer, err = ssh.ParsePrivateKeyWithPassphrase([]byte(credentials.PrivateKey), []byte(credentials.Passphrase))
	}
	if err != nil {
		return nil, Errorf(InvalidCredentials, "the SSH key cannot be read (%v); identity must hold a private key in PEM form, and passphrase what unlocks it", err)
	}
	hosts, err := parseKnownHosts(credentials.KnownHosts)
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		User:              cmp.Or(address.Username, credentials.Username, "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback:   hosts.HostKeyCallback(),
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(hostPort),
	}, nil
}

// parseKnownHosts goes through a file because the parser reads nothing else.
func parseKnownHosts(text string) (*knownhosts.HostKeyDB, error) {
	file, err := os.CreateTemp("", "sluice-known-hosts")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	hosts, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, Errorf(InvalidCredentials, "known_hosts cannot be read (%s); fill it with the output of ssh-keyscan",
			strings.ReplaceAll(err.Error(), file.Name()+":", "line "))
	}
	return hosts, nil
}

func startSSH(conn net.Conn, hostPort string, config *ssh.ClientConfig, command string, hangUp func()) (*stream, error) {
	secured, channels, requests, err := ssh.NewClientConn(conn, hostPort, config)
	if err != nil {
		return nil, err
	}
	shell, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	var said head
	shell.Stderr = &said
	in, inErr := shell.StdinPipe()
	out, outErr := shell.StdoutPipe()
	if err := errors.Join(inErr, outErr, shell.Start(command)); err != nil {
		return nil, err
	}
	return &stream{in: in, out: out, hangUp: sync.OnceValue(func() string {
		// The server gets a moment to finish its last words, which say why it failed.
		impatient := time.AfterFunc(time.Second, hangUp)
		defer impatient.Stop()
		_ = errors.Join(in.Close(), shell.Wait())
		hangUp()
		return said.String()
	})}, nil
}

func explainSSH(err error, hostPort string) error {
	negotiation, _ := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	switch {
	case knownhosts.IsHostUnknown(err):
		return Errorf(HostUntrusted, "known_hosts has no key for %s; add the output of ssh-keyscan for that host and port", hostPort)
	case knownhosts.IsHostKeyChanged(err), negotiation != nil && negotiation.What == "host key":
		return Errorf(HostUntrusted, "the host key of %s is not the one in known_hosts; if the server's key was really replaced, update known_hosts", hostPort)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return Errorf(AuthenticationFailed, "%s refused the SSH key; add its public half to the repository as a deploy key, and check the user name", hostPort)
	}
	return err
}
