package manager

import (
	"errors"

	"github.com/spf13/pflag"

	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/executor/pod"
)

// Cluster is what the controllers need to know on a cluster.
type Cluster struct {
	// Pods configures the pod executor. Its RuntimeImage is also the base of workflow images.
	Pods pod.Settings
	// Hidden are files with credentials, which steps that run as processes must not read.
	Hidden []string
	// StorageDir, if set, keeps logs, artifacts and caches in place of the data folder. Replicas may share it.
	StorageDir string
	// Registry and InsecureRegistry are those of a namespace's default ServerlessPlatform.
	Registry         string
	InsecureRegistry bool
	// Domain is the cluster's DNS domain.
	Domain string
	// Name is empty for the controller's own cluster.
	Name string

	bucket bucketSettings
}

// AddFlags binds what an administrator sets.
func (c *Cluster) AddFlags(flags *pflag.FlagSet) {
	c.Pods.AddFlags(flags)
	c.bucket.addFlags(flags)
	flags.StringVar(&c.Domain, "cluster-domain", "cluster.local", "the cluster's DNS `domain`, for the addresses of serverless workflows")
	flags.StringVar(&c.StorageDir, "storage-dir", "", "`folder` for logs, artifacts and caches, which replicas may share (default: the data folder)")
	flags.StringVar(&c.Registry, "registry", "", "`HOST:PORT` of the registry to which the default ServerlessPlatform pushes")
	flags.BoolVar(&c.InsecureRegistry, "insecure-registry", false, "let the default ServerlessPlatform use plain HTTP")
}

// InPods reports whether users' code runs in pods. It is false for a nil Cluster.
func (c *Cluster) InPods() bool { return c != nil && c.Pods.RuntimeImage != "" }

// kept returns the folder of something that should outlive the process.
func (h Host) kept(entry datadir.Entry) string {
	if h.Cluster != nil && h.Cluster.StorageDir != "" {
		return datadir.Dir(h.Cluster.StorageDir).Path(entry)
	}
	return h.Dir.Path(entry)
}

// Check names what is wrong with the flags.
func (c *Cluster) Check() error {
	if c.InsecureRegistry && c.Registry == "" {
		return errors.New("--insecure-registry needs --registry")
	}
	return errors.Join(c.Pods.Check(), c.checkBucket())
}
