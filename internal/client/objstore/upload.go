package objstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// The size of a part doubles after every thousand, so that S3's 10,000 parts reach its largest object.
const (
	firstPartBytes = 8 << 20
	partsPerSize   = 1000
)

// Upload is PutFrom for data whose size is not known beforehand.
func (d *Dir) Upload(ctx context.Context, key, _ string, data io.Reader) error {
	return d.PutFrom(ctx, key, data, -1)
}

// Tidy removes the store's own folder, unless a file is being written. Only OpenDir makes the store usable again.
func (d *Dir) Tidy() { _ = os.Remove(d.path(stagingFolder)) }

// Upload is PutFrom for data whose size is not known beforehand. It holds one part in memory at a time.
func (s *S3) Upload(ctx context.Context, key, contentType string, data io.Reader) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	var part bytes.Buffer
	_, err := io.CopyN(&part, data, firstPartBytes)
	if err == io.EOF { //nolint:errorlint // An error that only wraps EOF is data's failure, not its end.
		return s.put(ctx, key, &contentType, part.Bytes())
	}
	if err == nil {
		err = s.uploadParts(ctx, key, contentType, &part, data)
	}
	if err != nil {
		return fmt.Errorf("put %s: %w", key, err)
	}
	return nil
}

func (s *S3) uploadParts(ctx context.Context, key, contentType string, part *bytes.Buffer, rest io.Reader) (err error) {
	upload, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: &s.bucket, Key: &key, ContentType: &contentType, ServerSideEncryption: s.sse, SSEKMSKeyId: s.kmsKey,
	})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
			defer cancel()
			request := &s3.AbortMultipartUploadInput{Bucket: &s.bucket, Key: &key, UploadId: upload.UploadId}
			_, abortErr := s.client.AbortMultipartUpload(ctx, request)
			err = errors.Join(err, abortErr)
		}
	}()
	var parts []types.CompletedPart
	for part.Len() > 0 {
		number := int32(len(parts) + 1)
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		stored, err := s.client.UploadPart(limited, &s3.UploadPartInput{
			Bucket: &s.bucket, Key: &key, UploadId: upload.UploadId,
			PartNumber: &number, Body: bytes.NewReader(part.Bytes()),
		}, withContentMD5)
		cancel()
		if err != nil {
			return err
		}
		parts = append(parts, types.CompletedPart{ETag: stored.ETag, PartNumber: &number})
		part.Reset()
		if _, err := io.Copy(part, io.LimitReader(rest, firstPartBytes<<(number/partsPerSize))); err != nil {
			return err
		}
	}
	_, err = s.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &s.bucket, Key: &key, UploadId: upload.UploadId,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}
