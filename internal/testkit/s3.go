package testkit

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"testing"
)

// The keys that S3 accepts.
const (
	S3AccessKey = "test-access"
	S3SecretKey = "test-secret"
)

// S3 starts SeaweedFS on loopback and returns the URL of an empty bucket.
func S3(t testing.TB) string {
	t.Helper()
	program := Program(t, "weed")
	dir := WriteFiles(t, t.TempDir(), Files{"s3.json": fmt.Sprintf(
		`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, S3AccessKey, S3SecretKey)})
	args := []string{"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
		"-master.telemetry=false", "-master.raftHashicorp", "-master.electionTimeout=200ms", "-master.heartbeatInterval=100ms", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"}
	ports := map[string]int{}
	var held []net.Listener
	for _, flag := range []string{"master.port", "volume.port", "filer.port", "s3.port"} {
		for _, flag := range []string{flag, flag + ".grpc"} {
			socket, err := net.Listen("tcp", "127.0.0.1:0")
			Must(t, err)
			held, ports[flag] = append(held, socket), socket.Addr().(*net.TCPAddr).Port
			args = append(args, fmt.Sprintf("-%s=%d", flag, ports[flag]))
		}
	}
	for _, socket := range held {
		Must(t, socket.Close())
	}
	var log Buffer
	server := exec.Command(program, args...)
	server.Dir, server.Stderr, server.Env = dir, &log, []string{"HOME=" + dir, "TMPDIR=" + dir}
	Must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	// A folder of the filer is a bucket, and a stored file shows that volumes are ready.
	for _, step := range []struct{ method, url string }{
		{http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d/buckets/sluice/", ports["filer.port"])},
		{http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/dir/assign", ports["master.port"])},
		{http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/healthz", ports["s3.port"])},
	} {
		Eventually(t, func() error {
			request, err := http.NewRequestWithContext(t.Context(), step.method, step.url, nil)
			Must(t, err)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return fmt.Errorf("%w\n%s", err, log.Tail(2<<10))
			}
			if response.StatusCode >= http.StatusMultipleChoices {
				err = fmt.Errorf("%s gave %s", step.url, response.Status)
			}
			_ = response.Body.Close()
			return err
		})
	}
	return fmt.Sprintf("http://127.0.0.1:%d/sluice", ports["s3.port"])
}
