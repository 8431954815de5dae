package node

import (
	"log/slog"
	"time"

	"github.com/tracefold/tracefold/api"
	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/api/sampling"
	"github.com/tracefold/tracefold/internal/base/keypair"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

// Config is what Up and Serve share. The caller has filled in the defaults and checked the values.
type Config struct {
	Version string
	Log     *slog.Logger
	// An empty address is not listened on.
	Listen, GRPCListen, AdminListen string
	// TLS is nil if the ports speak plain HTTP.
	TLS *keypair.Pair

	// Memory bounds the process. If it is 0, the container's limit does. It sets the memory and the weight in Limits,
	// and CacheBytes and the sizes in Flush where those are 0.
	Memory int

	Limits     api.Limits
	ReadLimits query.Limits
	Writes     writemode.Settings
	Sampling   sampling.Rates
	// Lanes needs only the fields that come from settings.
	Lanes lanes.Config
	// MaskCallback and MaskRules are nil unless they are set up.
	MaskCallback *mask.Callback
	MaskRules    *mask.Rules
	Media        Media
	Feed         Feed
	// Cloud is for the destinations of exports. Each Bucket has a copy.
	Cloud objstore.Cloud

	ObjectsApart        bool
	RootWait            time.Duration
	CacheBytes          int
	Flush               stage.Tuning
	PropagationInterval time.Duration
	RawRetention        time.Duration
	EraseAfter          time.Duration
	StuckAfter          time.Duration
	KeyGrace            time.Duration
}

func (c *Config) legacyMode() bool { return c.Writes.Mode == writemode.ModeLegacy }
