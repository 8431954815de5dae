package main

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

// redisFlags name the Redis from which Langfuse's worker takes its jobs.
type redisFlags struct {
	URL          string   `name:"url" env:"REDIS_CONNECTION_STRING" placeholder:"URL" help:"Langfuse's Redis, for its evaluators: redis:// or rediss://."`
	Host         string   `env:"REDIS_HOST" help:"Its host, in place of a URL."`
	Port         string   `env:"REDIS_PORT" default:"6379" help:"Its port."`
	Username     string   `env:"REDIS_USERNAME" help:"Its user."`
	Auth         string   `env:"REDIS_AUTH" help:"Its password."`
	TLS          bool     `name:"tls" env:"REDIS_TLS_ENABLED" help:"Connect with TLS."`
	CAFile       string   `name:"ca-file" env:"REDIS_TLS_CA_PATH" placeholder:"PEM" help:"Trust these authorities instead of the system's."`
	ClusterNodes []string `env:"REDIS_CLUSTER_NODES" placeholder:"HOST:PORT" help:"Nodes to start from, if it is a cluster."`
	KeyPrefix    string   `env:"REDIS_KEY_PREFIX" help:"Langfuse's prefix of keys."`
}

// open returns nil if no Redis is named. It does not connect.
func (f *redisFlags) open() (*bullmq.Queues, error) {
	if f.URL == "" && f.Host == "" && len(f.ClusterNodes) == 0 {
		return nil, nil
	}
	logging.Disable() // Each failure is also an error, which the stage reports.
	options := &redis.Options{Addr: net.JoinHostPort(f.Host, f.Port), Username: f.Username, Password: f.Auth}
	if f.URL != "" {
		var err error
		if options, err = redis.ParseURL(strings.TrimSpace(f.URL)); err != nil {
			// The parser's error may quote the password.
			return nil, errors.New("REDIS_CONNECTION_STRING must look like redis://:password@host:6379")
		}
	}
	if f.TLS && options.TLSConfig == nil {
		options.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if f.CAFile != "" && options.TLSConfig != nil {
		authorities, err := os.ReadFile(f.CAFile)
		if options.TLSConfig.RootCAs = x509.NewCertPool(); err != nil || !options.TLSConfig.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s is not a readable file of certificates", f.CAFile)
		}
	}
	queues := &bullmq.Queues{Prefix: f.KeyPrefix}
	if len(f.ClusterNodes) == 0 {
		queues.Redis = redis.NewClient(options)
	} else {
		queues.Redis = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: trimmed(f.ClusterNodes), Username: options.Username, Password: options.Password, TLSConfig: options.TLSConfig,
		})
	}
	return queues, nil
}
