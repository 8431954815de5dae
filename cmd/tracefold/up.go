package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/embedded/engine"
	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/console"
)

type upCommand struct {
	DataDir     string        `env:"TRACEFOLD_DATA_DIR" type:"path" default:"${data_dir}" help:"Folder for all data."`
	Listen      string        `env:"TRACEFOLD_LISTEN" default:"127.0.0.1:3000" help:"Address for SDKs and exporters."`
	AdminListen string        `env:"TRACEFOLD_ADMIN_LISTEN" placeholder:"ADDRESS" help:"Address for metrics and operators. By default 127.0.0.1:8083, or a free port if that is taken."`
	DiskReserve size          `env:"TRACEFOLD_DISK_RESERVE" placeholder:"SIZE" help:"Free space below which new events get a 503. By default 5% of the disk, from 32 MiB to 1 GiB."`
	Readers     readerFlags   `embed:"" group:"Readers of the feed"`
	Cloud       cloudFlags    `embed:"" group:"Azure and Google Cloud"`
	Langfuse    langfuseFlags `embed:"" group:"Beside Langfuse"`
	pipelineFlags
}

type readerFlags struct {
	KafkaListen    string `env:"TRACEFOLD_KAFKA_LISTEN" placeholder:"ADDRESS" help:"Address at which Kafka clients may read the feed, with the user and password in connection.json."`
	KafkaAdvertise string `env:"TRACEFOLD_KAFKA_ADVERTISE" placeholder:"HOST[:PORT]" help:"Where those clients reach that address, if a port mapping or a proxy is in between."`
}

func (c *upCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.run(ctx, log, c.Cloud.config(), func(shared node.Config) error {
		shared.Listen, shared.AdminListen = c.Listen, c.AdminListen
		return node.Up(ctx, node.UpConfig{
			Config:      shared,
			Dir:         datadir.Dir(c.DataDir),
			DiskReserve: uint64(c.DiskReserve),
			Langfuse:    c.Langfuse.config(),
			Readers:     node.Readers{Listen: c.Readers.KafkaListen, Advertise: c.Readers.KafkaAdvertise},
		}, c.greet)
	})
}

const greeting = `
Tracefold is ready. Give these to any Langfuse SDK:

  export LANGFUSE_BASE_URL=%s
  export LANGFUSE_PUBLIC_KEY=%s
  export LANGFUSE_SECRET_KEY=%s

(Older SDKs read the address from LANGFUSE_HOST in Python and LANGFUSE_BASEURL in JavaScript.)

Next, in another terminal:

  %[4]s demo%[5]s
  %[4]s sql%[5]s "SELECT name, type, total_cost FROM events_core ORDER BY start_time DESC LIMIT 10"

`

func (c *upCommand) greet(connection datadir.Connection, urls node.URLs) {
	dir := datadir.Dir(c.DataDir)
	dirFlag := ""
	if dir != datadir.Default() {
		dirFlag = " --data-dir " + shellWord(c.DataDir)
	}
	publicKey := cmp.Or(connection.PublicKey, "<from Langfuse>")
	secretKey := cmp.Or(connection.SecretKey, "<from Langfuse>")
	fmt.Printf(greeting, urls.Public, publicKey, secretKey, shellWord(os.Args[0]), dirFlag)
	fmt.Println("Console:     ", console.Link(urls.Admin, connection.AdminToken))
	fmt.Println("Metrics:     ", urls.Admin+"/metrics")
	fmt.Println("Credentials: ", dir.ConnectionFile())
	if urls.GRPC != "" {
		fmt.Println("OTLP gRPC:   ", urls.GRPC)
	}
	if connection.KafkaAddress != "" {
		fmt.Println("Kafka:       ", connection.KafkaAddress)
	}
}

// shellWord quotes text where a shell would not take it as one word.
func shellWord(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

type engineCommand struct{}

func (engineCommand) Run(ctx context.Context) error {
	library, err := engine.Locate(ctx, os.Stderr)
	if err == nil {
		fmt.Println(library)
	}
	return err
}
