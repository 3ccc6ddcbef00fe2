package gittest

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"sluice.dev/sluice/internal/testkit"
)

// Key is an SSH key pair.
type Key struct {
	// Private is in PEM form, and Public is a line of authorized_keys.
	Private, Public string
	signer          ssh.Signer
}

// NewKey makes a key, which is locked if passphrase is not empty.
func NewKey(t testing.TB, passphrase string) Key {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte(passphrase))
	}
	testkit.Must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	testkit.Must(t, err)
	return Key{Private: string(pem.EncodeToMemory(block)), Public: string(ssh.MarshalAuthorizedKey(signer.PublicKey())), signer: signer}
}

// KnownHosts is the line that names the key as that of a server.
func (k Key) KnownHosts(address string) string {
	return knownhosts.Line([]string{address}, k.signer.PublicKey()) + "\n"
}

// SSHServer runs git upload-pack for the holder of one key.
type SSHServer struct {
	Address string
	HostKey Key
	// Hang makes the server accept connections and never say a word.
	Hang atomic.Bool
}

// ServeSSH starts a server that lets user in.
func ServeSSH(t testing.TB, user Key) *SSHServer {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &SSHServer{Address: listener.Addr().String(), HostKey: NewKey(t, "")}
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), user.signer.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	config.AddHostKey(s.HostKey.signer)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serve(conn, config)
		}
	}()
	return s
}

// URL is the address of a repository.
func (s *SSHServer) URL(repo *testkit.Repo) string { return "ssh://git@" + s.Address + repo.Dir }

// serve reports no errors: the client sees each as a broken connection.
func (s *SSHServer) serve(conn net.Conn, config *ssh.ServerConfig) {
	defer func() { _ = conn.Close() }()
	if s.Hang.Load() {
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		if channel, requests, err := offered.Accept(); err == nil {
			uploadPack(channel, <-requests)
		}
	}
}

func uploadPack(channel ssh.Channel, request *ssh.Request) {
	defer func() { _ = channel.Close() }()
	var payload struct{ Command string }
	if request == nil || ssh.Unmarshal(request.Payload, &payload) != nil || request.Reply(true, nil) != nil {
		return
	}
	cmd := exec.Command("git", "upload-pack", "--", strings.Trim(strings.TrimPrefix(payload.Command, "git-upload-pack "), "'"))
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = cmd.Run()
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(cmd.ProcessState.ExitCode())}))
}
