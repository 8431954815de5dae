package node

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/tracefold/tracefold/internal/langfuse/bullmq"
)

// Redis names the Redis from which Langfuse's worker takes its jobs. A URL replaces the four fields after it.
type Redis struct {
	URL, Host, Port, Username, Auth string
	TLS                             bool
	CAFile                          string
	ClusterNodes                    []string
	KeyPrefix                       string
}

// open returns nil if no Redis is named. It does not connect.
func (r Redis) open() (_ *bullmq.Queues, err error) {
	if r.URL == "" && r.Host == "" && len(r.ClusterNodes) == 0 {
		return nil, nil
	}
	logging.Disable() // Each failure is also an error, which the stage reports.
	options := &redis.Options{Addr: net.JoinHostPort(r.Host, r.Port), Username: r.Username, Password: r.Auth}
	if r.URL != "" {
		options, err = redis.ParseURL(strings.TrimSpace(r.URL))
		if err != nil {
			// The parser's error may quote the password.
			return nil, errors.New("REDIS_CONNECTION_STRING must look like redis://:password@host:6379")
		}
	}
	if r.TLS && options.TLSConfig == nil {
		options.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if r.CAFile != "" && options.TLSConfig != nil {
		options.TLSConfig.RootCAs = x509.NewCertPool()
		authorities, err := os.ReadFile(r.CAFile)
		if err != nil || !options.TLSConfig.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s is not a readable file of certificates", r.CAFile)
		}
	}
	if len(r.ClusterNodes) == 0 {
		return &bullmq.Queues{Prefix: r.KeyPrefix, Redis: redis.NewClient(options)}, nil
	}
	cluster := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: r.ClusterNodes, Username: options.Username, Password: options.Password, TLSConfig: options.TLSConfig,
	})
	return &bullmq.Queues{Prefix: r.KeyPrefix, Redis: cluster}, nil
}
