package objstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	defaultRegion   = "us-east-1"
	idleConnections = 512
	dialTimeout     = 5 * time.Second
	replyTimeout    = 30 * time.Second
	maxBackoff      = time.Second
)

// S3Config says where a bucket is and how to sign in.
type S3Config struct {
	Bucket string
	// Region defaults to that of the AWS environment, or else to us-east-1.
	Region string
	// Endpoint is the URL of a compatible server, and empty for Amazon S3.
	Endpoint string
	// AccessKeyID and SecretAccessKey are both empty for the AWS default credential chain.
	AccessKeyID, SecretAccessKey string
	// ForcePathStyle puts the bucket in the path instead of the host name.
	ForcePathStyle bool
	// SSE is the server-side encryption to ask for, such as AES256 or aws:kms.
	SSE string
	// SSEKMSKeyID names the key for aws:kms.
	SSEKMSKeyID string
}

func (c S3Config) validate() error {
	sse := types.ServerSideEncryption(c.SSE)
	switch {
	case c.Bucket == "":
		return errors.New("no bucket is named")
	case (c.AccessKeyID == "") != (c.SecretAccessKey == ""):
		return errors.New("give both the access key id and the secret access key, or neither")
	case sse != "" && !slices.Contains(sse.Values(), sse):
		return fmt.Errorf("server-side encryption %q is not one of %v", sse, sse.Values())
	case c.SSEKMSKeyID != "" && sse != types.ServerSideEncryptionAwsKms && sse != types.ServerSideEncryptionAwsKmsDsse:
		return errors.New("a KMS key needs the server-side encryption aws:kms")
	}
	if c.Endpoint != "" {
		u, err := url.Parse(c.Endpoint)
		if err != nil || u.Host == "" || u.User != nil || (u.Scheme != "http" && u.Scheme != "https") {
			return errors.New("the endpoint must be an http:// or https:// URL without a user or password")
		}
	}
	return nil
}

// OpenS3 prepares a client and sends no request. Call CheckPrefix to find a wrong setting early.
func OpenS3(ctx context.Context, c S3Config) (*S3, error) {
	if err := c.validate(); err != nil {
		return nil, fmt.Errorf("open S3: %w", err)
	}
	options := []func(*config.LoadOptions) error{
		config.WithRegion(c.Region),
		config.WithHTTPClient(newHTTPClient()),
		config.WithLogger(logging.Nop{}),
		// Many compatible servers refuse the CRC trailers that the SDK sends by default.
		config.WithRequestChecksumCalculation(aws.RequestChecksumCalculationWhenRequired),
		config.WithResponseChecksumValidation(aws.ResponseChecksumValidationWhenRequired),
	}
	if c.AccessKeyID != "" {
		options = append(options, config.WithCredentialsProvider(
			credentials.NewStaticCredentialsProvider(c.AccessKeyID, c.SecretAccessKey, "")))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("open S3: %w", err)
	}
	loaded.Region = cmp.Or(loaded.Region, defaultRegion)
	store := &S3{bucket: c.Bucket, sse: types.ServerSideEncryption(c.SSE)}
	if c.SSEKMSKeyID != "" {
		store.kmsKey = &c.SSEKMSKeyID
	}
	store.client = s3.NewFromConfig(loaded, func(o *s3.Options) {
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		o.UsePathStyle = c.ForcePathStyle
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			// Callers wait out an outage themselves. An exhausted retry quota would hide its cause from them.
			r.RateLimiter = ratelimit.None
			r.Backoff = retry.NewExponentialJitterBackoff(maxBackoff)
		})
	})
	return store, nil
}

func newHTTPClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = dialTimeout }).
		WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConns = idleConnections
			t.MaxIdleConnsPerHost = idleConnections
			t.ResponseHeaderTimeout = replyTimeout
		})
}

// withContentMD5 protects a request's body with Content-MD5, the one checksum that every
// compatible server knows, in place of the SDK's newer ones.
func withContentMD5(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		// Remove fails only if the step is absent, which is as good.
		_, _ = stack.Initialize.Remove("AWSChecksum:SetupInputContext")
		_, _ = stack.Build.Remove("AWSChecksum:RequestMetricsTracking")
		_, _ = stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum")
		_, _ = stack.Finalize.Remove("addInputChecksumTrailer")
		return smithyhttp.AddContentChecksumMiddleware(stack)
	})
}
