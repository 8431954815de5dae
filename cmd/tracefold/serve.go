package main

import (
	"context"
	"log/slog"

	"github.com/tracefold/tracefold/internal/node"
)

type serveCommand struct {
	Roles       roles  `env:"TRACEFOLD_ROLES" default:"api,processor,writer,propagation,feed,query,jobs" help:"Roles of this process."`
	Listen      string `env:"TRACEFOLD_LISTEN" default:":3000" help:"Address for SDKs and exporters, in the roles api and query."`
	AdminListen string `env:"TRACEFOLD_ADMIN_LISTEN" default:"127.0.0.1:8083" help:"Address for metrics and operators."`
	AdminToken  string `env:"TRACEFOLD_ADMIN_TOKEN" help:"Token for the admin port. Unset, that serves only metrics and health."`
	// The variable is Langfuse's, for the same purpose.
	EncryptionKey string `env:"ENCRYPTION_KEY" help:"Key that the secrets of scheduled exports are encrypted with, in the roles jobs and propagation."`
	serverFlags
	pipelineFlags
}

func (c *serveCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.run(ctx, log, c.Cloud.config(), func(shared node.Config) error {
		shared.Listen, shared.AdminListen = c.Listen, c.AdminListen
		config := node.ServeConfig{
			Config: shared, Servers: c.servers(), Roles: c.Roles,
			AdminToken: c.AdminToken, EncryptionKey: c.EncryptionKey,
		}
		return node.Serve(ctx, config, func() { log.Info("ready", "version", version, "roles", c.Roles) })
	})
}
