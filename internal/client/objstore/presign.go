package objstore

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Encrypts reports whether writes ask for server-side encryption.
func (s *S3) Encrypts() bool { return s.sse != "" }

// Upload describes the only object that a presigned URL accepts.
type Upload struct {
	ContentType string
	Size        int64
	// SHA256 is in base64. The client sends it as x-amz-checksum-sha256.
	SHA256 string
}

// PresignPut returns a URL that takes one upload. It does not ask for encryption: S3 wants that in headers,
// which a client that is given only a URL will not send.
func (s *S3) PresignPut(ctx context.Context, key string, upload Upload, lifetime time.Duration) (string, error) {
	if err := CheckKey(key); err != nil {
		return "", err
	}
	signed, err := s3.NewPresignClient(s.client).PresignPutObject(ctx, &s3.PutObjectInput{Bucket: &s.bucket, Key: &key},
		func(o *s3.PresignOptions) { o.Expires, o.Presigner = lifetime, uploadSigner(upload) })
	if err != nil {
		return "", fmt.Errorf("presign %s: %w", key, err)
	}
	return signed.URL, nil
}

// uploadSigner signs an upload's headers. Left to itself, the SDK drops the type and moves the checksum to the query,
// and S3 then refuses the checksum's header as unsigned.
type uploadSigner Upload

func (u uploadSigner) PresignHTTP(ctx context.Context, credentials aws.Credentials, r *http.Request,
	payloadHash, service, region string, at time.Time, options ...func(*v4.SignerOptions),
) (string, http.Header, error) {
	r.ContentLength = u.Size
	r.Header = http.Header{"Content-Type": {u.ContentType}}
	// Langfuse's SDKs leave the checksum out when they upload to Google's storage.
	if !strings.HasSuffix(r.URL.Hostname(), "storage.googleapis.com") {
		r.Header.Set("X-Amz-Checksum-Sha256", u.SHA256)
	}
	return v4.NewSigner(func(o *v4.SignerOptions) {
		o.DisableHeaderHoisting = true
		o.DisableURIPathEscaping = true
	}).PresignHTTP(ctx, credentials, r, payloadHash, service, region, at, options...)
}

// PresignGet returns a URL that serves an object with the given Content-Type and Content-Disposition.
func (s *S3) PresignGet(
	ctx context.Context, key, contentType, disposition string, lifetime time.Duration,
) (string, error) {
	if err := CheckKey(key); err != nil {
		return "", err
	}
	signed, err := s3.NewPresignClient(s.client).PresignGetObject(ctx, &s3.GetObjectInput{
		Bucket: &s.bucket, Key: &key, ResponseContentType: &contentType, ResponseContentDisposition: &disposition,
	}, s3.WithPresignExpires(lifetime))
	if err != nil {
		return "", fmt.Errorf("presign %s: %w", key, err)
	}
	return signed.URL, nil
}
