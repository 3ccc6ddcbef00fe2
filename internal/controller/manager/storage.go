package manager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/blob/s3"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/runlog"
)

const bucketTimeout = 30 * time.Second

// bucketSettings put logs, artifacts and caches in S3.
type bucketSettings struct {
	url, region, secret string
	// opened is set by OpenBucket if there is a URL.
	opened blob.Store
}

func (b *bucketSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&b.url, "s3-url", "", "keep logs, artifacts and caches in the bucket at this `URL`: https://HOST/BUCKET[/PREFIX]")
	flags.StringVar(&b.region, "s3-region", "", "the bucket's `region` (default: the server is asked)")
	flags.StringVar(&b.secret, "s3-secret", "", "`name` of a Secret in the controller's namespace with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (default: those variables)")
}

func (c *Cluster) checkBucket() error {
	switch b := c.bucket; {
	case b.url == "" && b.region+b.secret != "":
		return errors.New("--s3-region and --s3-secret need --s3-url")
	case b.url == "":
		return nil
	case c.StorageDir != "":
		return errors.New("--s3-url and --storage-dir are both places for logs, artifacts and caches; keep one")
	}
	if err := s3.CheckURL(c.bucket.url); err != nil {
		return fmt.Errorf("--s3-url: %w", err)
	}
	return nil
}

// OpenBucket connects to the bucket of --s3-url, if there is one. Only --s3-secret needs home.
func (c *Cluster) OpenBucket(ctx context.Context, home *rest.Config) error {
	if c.bucket.url == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	key := os.Getenv
	if c.bucket.secret != "" {
		core, err := corev1client.NewForConfig(home)
		if err != nil {
			return err
		}
		secret, err := core.Secrets(c.Pods.Namespace).Get(ctx, c.bucket.secret, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("--s3-secret: %w; create it in the namespace %s", err, c.Pods.Namespace)
		}
		key = func(name string) string { return string(secret.Data[name]) }
	}
	options := s3.Options{
		URL: c.bucket.url, Region: c.bucket.region,
		AccessKey: key("AWS_ACCESS_KEY_ID"), SecretKey: key("AWS_SECRET_ACCESS_KEY"), SessionToken: key("AWS_SESSION_TOKEN"),
	}
	if options.AccessKey == "" || options.SecretKey == "" {
		return errors.New("--s3-url needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; put them in the Secret of --s3-secret, or else in the environment")
	}
	bucket, err := s3.Open(ctx, options)
	c.bucket.opened = bucket
	return err
}

// Member returns the settings for another cluster, whose storage is apart from every other's.
func (c Cluster) Member(name string, data datadir.Dir) *Cluster {
	c.Name, c.Hidden = name, append(slices.Clone(c.Hidden), string(data))
	if c.StorageDir != "" {
		c.Hidden = append(c.Hidden, c.StorageDir)
		c.StorageDir = string(datadir.Dir(c.StorageDir).Member(name))
	}
	if c.bucket.opened != nil {
		c.bucket.opened = blob.Below(c.bucket.opened, path.Join(string(datadir.Clusters), name))
	}
	return &c
}

func (h Host) bucket() blob.Store {
	if h.Cluster == nil {
		return nil
	}
	return h.Cluster.bucket.opened
}

func (h Host) blobs() blob.Store {
	if bucket := h.bucket(); bucket != nil {
		return blob.Below(bucket, string(datadir.Blobs))
	}
	return blob.Folder(h.kept(datadir.Blobs))
}

func (h Host) runLogs(lim limits.Limits) *runlog.Store {
	logs := runlog.NewStore(h.kept(datadir.RunLogs), lim)
	if bucket := h.bucket(); bucket != nil {
		return logs.ArchiveIn(blob.Below(bucket, string(datadir.RunLogs)))
	}
	return logs
}
