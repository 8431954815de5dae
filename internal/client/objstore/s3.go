package objstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
)

const (
	// callTimeout bounds one call, with its retries and its body.
	callTimeout = 2 * time.Minute
	// deleteBatch is the most keys that S3 takes in one request.
	deleteBatch = 1000
)

// S3 is a Store in a bucket of Amazon S3 or of a compatible server.
type S3 struct {
	client *s3.Client
	bucket string
	sse    types.ServerSideEncryption
	kmsKey *string
}

// CheckPrefix verifies that the bucket exists and that the credentials may list the keys that start with prefix.
// Without the right to list, S3 reports a missing object as a denied read.
func (s *S3) CheckPrefix(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &prefix, MaxKeys: aws.Int32(1)}
	if _, err := s.client.ListObjectsV2(ctx, request); err != nil {
		return fmt.Errorf("check bucket %s: %w", s.bucket, err)
	}
	return nil
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, key string, data []byte) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	return s.put(ctx, key, nil, data)
}

// put stores an object in one request. contentType may be nil.
func (s *S3) put(ctx context.Context, key string, contentType *string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &s.bucket, Key: &key, Body: bytes.NewReader(data), ContentType: contentType,
		ServerSideEncryption: s.sse, SSEKMSKeyId: s.kmsKey,
	}, withContentMD5)
	if err != nil {
		return fmt.Errorf("put %s: %w", key, err)
	}
	return nil
}

// PutFrom implements Store. It tries once, because data cannot be read again, and for as long as ctx allows.
func (s *S3) PutFrom(ctx context.Context, key string, data io.Reader, size int64) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &s.bucket, Key: &key, Body: data, ContentLength: &size,
		ServerSideEncryption: s.sse, SSEKMSKeyId: s.kmsKey,
	}, func(o *s3.Options) {
		o.Retryer = aws.NopRetryer{}
		o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
	})
	if err != nil {
		return fmt.Errorf("put %s: %w", key, err)
	}
	return nil
}

// Get implements Store.
func (s *S3) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	if err := checkRange(key, offset); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	data, err := s.read(ctx, key, offset, length)
	switch {
	case err == nil:
		return data, nil
	case errorCode(err) == "NoSuchKey":
		err = ErrNotFound
	case statusCode(err) == http.StatusRequestedRangeNotSatisfiable:
		err = ErrShort
	}
	return nil, fmt.Errorf("get %s: %w", key, err)
}

func (s *S3) read(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	// HTTP has no empty ranges, so a range that may be empty is asked for from one byte earlier.
	first := offset
	if length <= 0 && offset > 0 {
		first--
	}
	in := &s3.GetObjectInput{Bucket: &s.bucket, Key: &key}
	if offset > 0 || length > 0 {
		byteRange := "bytes=" + strconv.FormatInt(first, 10) + "-"
		end := offset + length
		if length >= 0 && end > 0 {
			byteRange += strconv.FormatInt(end-1, 10)
		}
		in.Range = &byteRange
	}
	out, err := s.client.GetObject(ctx, in)
	if err != nil {
		return nil, err
	}
	defer out.Body.Close()
	if out.ContentLength == nil {
		return nil, errors.New("the reply has no Content-Length")
	}
	if out.ContentRange == nil {
		first = 0 // HTTP lets a server answer a range with the whole object.
	}
	skip := offset - first
	length, err = rangeLength(*out.ContentLength, skip, length)
	if err != nil {
		return nil, err
	}
	data := make([]byte, skip+length)
	if _, err := io.ReadFull(out.Body, data); err != nil {
		return nil, fmt.Errorf("read the reply: %w", err)
	}
	return data[skip:], nil
}

// Stat implements Store.
func (s *S3) Stat(ctx context.Context, key string) (Info, error) {
	if err := CheckKey(key); err != nil {
		return Info{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := &s3.HeadObjectInput{Bucket: &s.bucket, Key: &key, ChecksumMode: types.ChecksumModeEnabled}
	out, err := s.client.HeadObject(ctx, request)
	if statusCode(err) == http.StatusNotFound {
		err = ErrNotFound
	}
	if err != nil {
		return Info{}, fmt.Errorf("stat %s: %w", key, err)
	}
	return Info{
		Size:     aws.ToInt64(out.ContentLength),
		Modified: aws.ToTime(out.LastModified),
		SHA256:   aws.ToString(out.ChecksumSHA256),
	}, nil
}

// List implements Store. It asks for one page of keys at a time.
func (s *S3) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &prefix})
		for pages.HasMorePages() {
			pageCtx, cancel := context.WithTimeout(ctx, callTimeout)
			page, err := pages.NextPage(pageCtx)
			cancel()
			if err != nil {
				yield("", fmt.Errorf("list %s: %w", prefix, err))
				return
			}
			for _, object := range page.Contents {
				// Consoles make placeholders such as "folder/", which no call here could read or delete.
				key := aws.ToString(object.Key)
				if CheckKey(key) == nil && !yield(key, nil) {
					return
				}
			}
		}
	}
}

// Delete implements Store.
func (s *S3) Delete(ctx context.Context, keys ...string) error {
	for batch := range slices.Chunk(keys, deleteBatch) {
		if err := s.deleteBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *S3) deleteBatch(ctx context.Context, keys []string) error {
	objects := make([]types.ObjectIdentifier, len(keys))
	for i := range keys {
		if err := CheckKey(keys[i]); err != nil {
			return err
		}
		objects[i].Key = &keys[i]
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := s.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{
		Bucket: &s.bucket, Delete: &types.Delete{Objects: objects, Quiet: aws.Bool(true)},
	}, withContentMD5)
	if err != nil {
		return fmt.Errorf("delete %d objects: %w", len(keys), err)
	}
	for _, failure := range out.Errors {
		code := aws.ToString(failure.Code)
		if code != "NoSuchKey" {
			return fmt.Errorf("delete %s: %w", aws.ToString(failure.Key),
				&smithy.GenericAPIError{Code: code, Message: aws.ToString(failure.Message)})
		}
	}
	return nil
}

// Throttled reports whether err is the store's request to slow down.
func Throttled(err error) bool {
	_, throttled := retry.DefaultThrottleErrorCodes[errorCode(err)]
	return throttled || statusCode(err) == http.StatusTooManyRequests
}

func errorCode(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode()
	}
	return ""
}

func statusCode(err error) int {
	var reply interface{ HTTPStatusCode() int }
	if errors.As(err, &reply) {
		return reply.HTTPStatusCode()
	}
	return 0
}
