package export

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// Place is a folder, or else a bucket.
type Place = catalog.ExportPlace

// minKeyLength keeps a word that can be guessed from being the encryption key.
const minKeyLength = 20

// Locate fills in a place from s3://bucket/prefix, or from the path of a folder.
func Locate(address string, p Place) (Place, error) {
	scheme, rest, isURL := strings.Cut(strings.TrimSpace(address), "://")
	switch {
	case !isURL && strings.TrimSpace(address) != "":
		folder, err := filepath.Abs(address)
		return Place{Folder: folder}, err
	case !strings.EqualFold(scheme, "s3"):
		return p, errors.New("the destination must be a folder or s3://bucket/prefix; " +
			"name a server other than Amazon's with --endpoint")
	}
	p.Bucket, p.Prefix, _ = strings.Cut(rest, "/")
	if p.Bucket == "" || strings.ContainsAny(p.Bucket, "@:") {
		return p, errors.New("s3:// must be followed by the name of a bucket alone, without credentials or a port")
	}
	p.Prefix = strings.Trim(p.Prefix, "/")
	if p.Prefix == "" {
		return p, nil
	}
	p.Prefix += "/"
	return p, objstore.CheckKey(p.Prefix + "project")
}

// Address is the reverse of Locate.
func Address(p Place) string {
	if p.Folder != "" {
		return p.Folder
	}
	return "s3://" + p.Bucket + "/" + p.Prefix
}

func sealer(key string) (cipher.AEAD, error) {
	if len(key) < minKeyLength {
		return nil, fmt.Errorf("a bucket's secret is stored encrypted: "+
			"set ENCRYPTION_KEY to at least %d random characters, the same for every process", minKeyLength)
	}
	derived, err := hkdf.Key(sha256.New, []byte(key), nil, "tracefold export secret", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// sealedFor ties a secret to its export, so that whoever can write the catalog cannot use it for anything else.
func sealedFor(e catalog.Export) []byte {
	identity := []string{e.ProjectID, e.Place.Endpoint, e.Place.Bucket, e.Place.Prefix, e.Place.AccessKeyID}
	return fmt.Appendf(nil, "%q", identity)
}

// seal stores the secret of an export's access key in it, encrypted with key.
func seal(e *catalog.Export, secret, key string) error {
	e.Place.SealedSecret = nil
	if secret == "" {
		return nil
	}
	aead, err := sealer(key)
	if err == nil {
		e.Place.SealedSecret = aead.Seal(nil, nil, []byte(secret), sealedFor(*e))
	}
	return err
}

func unseal(e catalog.Export, key string) (string, error) {
	if e.Place.SealedSecret == nil {
		return "", nil
	}
	aead, err := sealer(key)
	if err != nil {
		return "", err
	}
	secret, err := aead.Open(nil, nil, e.Place.SealedSecret, sealedFor(e))
	if err != nil {
		return "", errors.New("the bucket's secret was encrypted with another ENCRYPTION_KEY: " +
			"set that one, or give the secret again with `tracefold exports update`")
	}
	return string(secret), nil
}

type store interface {
	objstore.Store
	// Upload stores all of data, or nothing.
	Upload(ctx context.Context, key, contentType string, data io.Reader) error
}

// Destination is one project's folder in a place.
type Destination struct {
	store     store
	projectID string
	// root starts the keys in the store, and listed the keys in a manifest.
	root, listed string
}

// Open sends no request.
func Open(ctx context.Context, p Place, secret, projectID string) (*Destination, error) {
	if strings.Contains(projectID, "/") || objstore.CheckKey(projectID) != nil {
		return nil, fmt.Errorf("the project id %q cannot be the name of a folder", projectID)
	}
	d := &Destination{projectID: projectID, listed: p.Prefix + projectID + "/"}
	var err error
	if p.Folder != "" {
		d.store, err = objstore.OpenDir(filepath.Join(p.Folder, projectID))
		return d, err
	}
	d.root = d.listed
	d.store, err = objstore.OpenS3(ctx, objstore.S3Config{
		Bucket: p.Bucket, Region: p.Region, Endpoint: p.Endpoint, AccessKeyID: p.AccessKeyID, SecretAccessKey: secret,
		ForcePathStyle: p.ForcePathStyle, SSE: p.SSE, SSEKMSKeyID: p.SSEKMSKeyID,
	})
	return d, err
}

// Close leaves nothing in a folder but the export.
func (d *Destination) Close() {
	if folder, is := d.store.(*objstore.Dir); is {
		folder.Tidy()
	}
}

// probe writes an object and deletes it again.
func (d *Destination) probe(ctx context.Context) error {
	key := d.root + "probe-" + catalog.NewID()
	if err := d.store.Put(ctx, key, []byte("\n")); err != nil {
		return err
	}
	return d.store.Delete(ctx, key)
}

// checkUnused fails if the destination has a window that ends after from, which a new export could overwrite.
func (d *Destination) checkUnused(ctx context.Context, from time.Time) error {
	for key, err := range d.store.List(ctx, d.root+manifestsFolder) {
		if err != nil {
			return err
		}
		if key > d.root+manifestName(from) {
			return fmt.Errorf("%s%s is there already: "+
				"choose another destination, or go on from that export's last window with --from",
				d.listed, strings.TrimPrefix(key, d.root))
		}
	}
	return nil
}
