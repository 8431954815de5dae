package avro

import (
	_ "embed"

	"github.com/tracefold/tracefold/internal/base/row"
)

// KindRunItems is the dataset run items of one trace, whose id is the entity's.
const KindRunItems = "run_items"

//go:embed run_item.avsc
var runItemSchema string

// RunItems is the codec of the rows of dataset_run_items_rmt.
var RunItems = MustCodec[row.RunItem](runItemSchema)
