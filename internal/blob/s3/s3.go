// Package s3 keeps blobs in an S3 bucket. It is apart from blob so that sluice-runtime does not link the client.
package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"sluice.dev/sluice/internal/blob"
)

// Options say where a bucket is. The keys are the only credentials: no file and no metadata service is asked.
type Options struct {
	// URL is http(s)://HOST[:PORT]/BUCKET[/PREFIX].
	URL string
	// Region is asked of the server if it is empty.
	Region                             string
	AccessKey, SecretKey, SessionToken string
}

// Bucket is a blob.Store below one prefix of a bucket.
type Bucket struct {
	client       *minio.Client
	name, prefix string
}

var _ blob.Store = Bucket{}

// CheckURL names what is wrong with a bucket's URL. It does not repeat the URL, which may hold a key.
func CheckURL(text string) error {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.User != nil || address.RawQuery != "" {
		return errors.New("write it as https://HOST/BUCKET or https://HOST/BUCKET/PREFIX, with no credentials")
	}
	name, _, _ := strings.Cut(strings.Trim(address.Path, "/"), "/")
	if s3utils.CheckValidBucketName(name) != nil || !fs.ValidPath(strings.Trim(address.Path, "/")) {
		return errors.New("its path must be a bucket's name and an optional prefix, as in https://s3.eu-west-1.amazonaws.com/BUCKET/PREFIX")
	}
	return nil
}

// Open checks that the bucket exists and takes the keys.
func Open(ctx context.Context, options Options) (Bucket, error) {
	if err := CheckURL(options.URL); err != nil {
		return Bucket{}, err
	}
	address, _ := url.Parse(options.URL) // it has just parsed
	client, err := minio.New(address.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(options.AccessKey, options.SecretKey, options.SessionToken),
		Secure: address.Scheme == "https", Region: options.Region,
	})
	if err != nil {
		return Bucket{}, err
	}
	bucket := Bucket{client: client}
	bucket.name, bucket.prefix, _ = strings.Cut(strings.Trim(address.Path, "/"), "/")
	if exists, err := client.BucketExists(ctx, bucket.name); err != nil {
		return Bucket{}, fmt.Errorf("cannot use the bucket %s at %s: %w; check the address, the region and the keys", bucket.name, address.Host, err)
	} else if !exists {
		return Bucket{}, fmt.Errorf("%s has no bucket %s; create it", address.Host, bucket.name)
	}
	return bucket, nil
}

func (b Bucket) object(key string) (string, error) {
	if !fs.ValidPath(key) || key == "." {
		return "", fmt.Errorf("%q is not a valid blob key", key)
	}
	return path.Join(b.prefix, key), nil
}

// Put implements blob.Store. It goes through a file, since for an unknown size the client holds huge parts in memory.
func (b Bucket) Put(ctx context.Context, key string, content io.Reader) error {
	object, err := b.object(key)
	if err != nil {
		return err
	}
	spool, err := os.CreateTemp("", "sluice-blob-")
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	size, err := io.Copy(spool, content)
	if err == nil {
		_, err = b.client.PutObject(ctx, b.name, object, io.NewSectionReader(spool, 0, size), size, minio.PutObjectOptions{})
	}
	if err != nil {
		return fmt.Errorf("storing %s: %w", key, err)
	}
	return nil
}

// Open implements blob.Store.
func (b Bucket) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	object, err := b.object(key)
	if err != nil {
		return nil, err
	}
	content, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, object, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", key, err)
	}
	return content, nil
}

// List implements blob.Store.
func (b Bucket) List(ctx context.Context, dir string) ([]blob.Info, error) {
	prefix, err := b.object(dir)
	if err != nil {
		return nil, err
	}
	var found []blob.Info
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, fmt.Errorf("listing %s: %w", dir, object.Err)
		}
		// The prefix also matches longer names, and some servers list folders.
		if rest := strings.TrimPrefix(object.Key, prefix); (rest == "" || rest[0] == '/') && !strings.HasSuffix(rest, "/") {
			found = append(found, blob.Info{Key: dir + rest, Size: object.Size, Modified: object.LastModified})
		}
	}
	slices.SortFunc(found, func(a, b blob.Info) int { return strings.Compare(a.Key, b.Key) })
	return found, ctx.Err()
}

// Delete implements blob.Store.
func (b Bucket) Delete(ctx context.Context, key string) error {
	found, err := b.List(ctx, key)
	if err != nil {
		return err
	}
	for _, info := range found {
		if err := b.client.RemoveObject(ctx, b.name, path.Join(b.prefix, info.Key), minio.RemoveObjectOptions{}); err != nil {
			return fmt.Errorf("deleting %s: %w", info.Key, err)
		}
	}
	return nil
}
