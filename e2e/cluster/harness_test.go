//go:build cluster

// Package cluster_test tests Sluice on a real cluster, which it installs itself into. It needs:
//
//	KUBECONFIG            an administrator's, for a cluster with one node
//	SLUICE_TEST_REGISTRY  HOST:PORT of a registry on plain HTTP, the same from here and from the node
//	SLUICE_TEST_HOST      an IP address of this machine that pods reach
//
// and git, bash, ldd and a static busybox on the PATH.
package cluster_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/executor/pod"
	"sluice.dev/sluice/internal/image"
	"sluice.dev/sluice/internal/install"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/gittest"
	"sluice.dev/sluice/internal/testkit/kubetest"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

var (
	kubeconfig = os.Getenv("KUBECONFIG")
	registry   = cmp.Or(os.Getenv("SLUICE_TEST_REGISTRY"), os.Getenv("TESTCLUSTER_REGISTRY"))
	hostIP     = cmp.Or(os.Getenv("SLUICE_TEST_HOST"), os.Getenv("TESTCLUSTER_NODE_IP"))
)

// images are pushed, and Sluice is installed, once for all tests.
var images struct{ sluice, runtime, job string }

var setUp struct {
	sync.Once
	done bool
}

// world is one test's tenant: a namespace that enforces the restricted Pod Security level.
type world struct {
	*kubetest.Env
	cli  *sluicetest.CLI
	core kubernetes.Interface
}

func newWorld(t testing.TB) *world {
	t.Helper()
	if kubeconfig == "" || registry == "" || hostIP == "" {
		t.Fatal("set KUBECONFIG, SLUICE_TEST_REGISTRY and SLUICE_TEST_HOST, or run .ci/cluster")
	}
	config, err := kubetest.LoadConfig(kubeconfig)
	testkit.Must(t, err)
	w := &world{Env: kubetest.Connect(t, config, metav1.NamespaceDefault), cli: sluicetest.New(t), core: kubernetes.NewForConfigOrDie(config)}
	setUp.Do(func() {
		pushImages(t)
		w.makeVolume()
		w.install()
		setUp.done = true
	})
	if !setUp.done {
		t.Fatal("Sluice could not be installed; see the first failure")
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	w.Create(namespace)
	w.Namespace = namespace.Name
	w.cli.Must("install", "--kubeconfig", kubeconfig, "--tenant", w.Namespace)
	t.Cleanup(func() {
		if t.Failed() {
			w.showControllerLogs()
			return
		}
		testkit.Must(t, w.Client.Delete(context.Background(), namespace))
	})
	return w
}

// install takes further flags of the controller.
func (w *world) install(flags ...string) {
	w.T.Helper()
	w.cli.Must(append([]string{
		"install", "--kubeconfig", kubeconfig, "--image", images.sluice, "--job-image", images.job,
		"--registry", registry, "--insecure-registry", "--volume-claim", "kept", "--",
	}, flags...)...)
}

// sluice runs a command in the tenant's namespace, as the administrator.
func (w *world) sluice(args ...string) string {
	w.T.Helper()
	return w.cli.Must(append(args, "--kubeconfig", kubeconfig, "-n", w.Namespace)...)
}

func (w *world) controllerPods(ctx context.Context) []corev1.Pod {
	var pods corev1.PodList
	testkit.Must(w.T, w.Client.List(ctx, &pods, client.InNamespace(install.Namespace), client.MatchingLabels(pod.ControllerLabels())))
	return pods.Items
}

func (w *world) showControllerLogs() {
	ctx := context.Background() // the test's has ended
	for _, replica := range w.controllerPods(ctx) {
		text, err := w.core.CoreV1().Pods(install.Namespace).GetLogs(replica.Name, &corev1.PodLogOptions{TailLines: new(int64(8))}).DoRaw(ctx)
		w.T.Logf("end of the log of %s (%v):\n%s", replica.Name, err, text)
	}
}

func output(t testing.TB, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.Command(program, args...)
	command.Stderr = &stderr
	text, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return string(text)
}

func pushImages(t testing.TB) {
	programs := filepath.Dir(testkit.Binary(t, "cmd/sluice-runtime"))
	references := strings.Fields(output(t, testkit.Binary(t, "internal/tools/images"), "-registry", registry, "-insecure", "-programs", programs))
	images.runtime, images.sluice = references[0], references[1]

	// The image for jobs is this machine's busybox and bash, since no other registry need be in reach.
	root, bash, busybox := t.TempDir(), testkit.Program(t, "bash"), testkit.Program(t, "busybox")
	files := map[string]string{"/bin/bash": bash, "/bin/busybox": busybox}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(output(t, "ldd", bash), -1) {
		files[library] = library
	}
	for to, from := range files {
		content, err := os.ReadFile(from)
		testkit.Must(t, errors.Join(err, os.MkdirAll(filepath.Dir(root+to), 0o755), os.WriteFile(root+to, content, 0o755)))
	}
	for _, applet := range strings.Fields(output(t, busybox, "--list")) {
		if files["/bin/"+applet] == "" {
			testkit.Must(t, os.Symlink("busybox", root+"/bin/"+applet))
		}
	}
	pushed, err := image.Push(t.Context(), image.Request{
		Image: registry + "/sluice-test-job", Base: image.Scratch, Platform: "linux/" + runtime.GOARCH, Access: image.Access{Insecure: true},
		Files: os.DirFS(root), Copies: []image.Copy{{From: ".", To: "/"}}, Limits: limits.Default(),
		Config: image.Config{Env: map[string]string{"PATH": "/bin", "FROM_IMAGE": "image"}},
	})
	testkit.Must(t, err)
	images.job = pushed.Reference
}

// makeVolume gives the controller a folder of the node.
func (w *world) makeVolume() {
	w.Apply(`
apiVersion: v1
kind: Namespace
metadata: {name: sluice-system}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: sluice-test}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], storageClassName: "", hostPath: {path: /var/lib/sluice-test}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: kept, namespace: sluice-system}
spec: {accessModes: [ReadWriteMany], storageClassName: "", volumeName: sluice-test, resources: {requests: {storage: 1Gi}}}
`)
	opener := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "open-volume-"}, Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers:    []corev1.Container{{Name: "main", Image: images.job, Command: []string{"chown", "65532", "/kept"}, VolumeMounts: []corev1.VolumeMount{{Name: "kept", MountPath: "/kept"}}}},
		Volumes: []corev1.Volume{{Name: "kept", VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/sluice-test", Type: new(corev1.HostPathDirectoryOrCreate)},
		}}},
	}}
	w.Create(opener)
	kubetest.Await(w.Env, opener.Name, func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodSucceeded })
	testkit.Must(w.T, w.Client.Delete(w.T.Context(), opener))
}

// serve makes a handler reachable from pods, and returns its HOST:PORT.
func serve(t testing.TB, handler http.Handler) string {
	t.Helper()
	socket, err := net.Listen("tcp", net.JoinHostPort(hostIP, "0"))
	testkit.Must(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(func() { _ = server.Close() })
	return socket.Addr().String()
}

// remote is a repository that the controller can clone.
type remote struct {
	*testkit.Repo
	server *gittest.Server
	url    string
}

func newRemote(t testing.TB) remote {
	r := remote{Repo: testkit.NewRepo(t), server: gittest.Serve(t)}
	r.url = "http://" + serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasPrefix(path.Clean(request.URL.Path), r.Dir+"/") {
			http.NotFound(w, request)
			return
		}
		r.server.ServeHTTP(w, request)
	})) + r.Dir
	return r
}

// witness counts how often steps pass a point, and holds them at some.
type witness struct {
	t   testing.TB
	url string

	mu     sync.Mutex
	counts map[string]int
	gates  map[string]chan struct{}
}

func newWitness(t testing.TB, held ...string) *witness {
	w := &witness{t: t, counts: map[string]int{}, gates: map[string]chan struct{}{}}
	for _, point := range held {
		w.gates[point] = make(chan struct{})
	}
	w.url = "http://" + serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		point := strings.TrimPrefix(r.URL.Path, "/")
		w.mu.Lock()
		w.counts[point]++
		w.mu.Unlock()
		if gate := w.gates[point]; gate != nil {
			select {
			case <-gate:
			case <-r.Context().Done():
			}
		}
	}))
	return w
}

// pass is the shell command that passes a point.
func (w *witness) pass(point string) string { return "wget -q -O- " + w.url + "/" + point }

func (w *witness) count(point string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[point]
}

func (w *witness) await(point string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		if w.count(point) == 0 {
			return fmt.Errorf("nothing has reached %s", point)
		}
		return nil
	})
}

func (w *witness) release(point string) { close(w.gates[point]) }

// awaitRelease waits for the Release of a commit to end in a phase.
func awaitRelease(env *kubetest.Env, revision string, phase v1.ReleasePhase) (found v1.Release) {
	env.T.Helper()
	testkit.Eventually(env.T, func() error {
		var releases v1.ReleaseList
		var deliveries v1.ProjectDeliveryList
		in := client.InNamespace(env.Namespace)
		testkit.Must(env.T, errors.Join(env.Client.List(env.T.Context(), &releases, in), env.Client.List(env.T.Context(), &deliveries, in)))
		for _, found = range releases.Items {
			if found.Spec.Revision == revision && found.Status.Phase == phase {
				return nil
			}
		}
		return fmt.Errorf("no Release of %s is %s; the delivery says %v", revision, phase, deliveries.Items[0].Status.Conditions)
	})
	return found
}

// asAccount returns a way into the API for a service account of the tenant that has a ClusterRole there.
func (w *world) asAccount(name, role string) (*rest.Config, string) {
	w.Apply(fmt.Sprintf(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[3]s}]
`, name, role, w.Namespace))
	issued, err := w.core.CoreV1().ServiceAccounts(w.Namespace).CreateToken(w.T.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	testkit.Must(w.T, err)
	config := rest.AnonymousClientConfig(w.Config)
	testkit.Must(w.T, rest.LoadTLSFiles(config))
	config.BearerToken = issued.Status.Token
	file := filepath.Join(w.T.TempDir(), "kubeconfig")
	testkit.Must(w.T, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": {Token: config.BearerToken}},
		Contexts:  map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: w.Namespace}}, CurrentContext: "test",
	}, file))
	return config, file
}
