package row

// RunItem is a row of dataset_run_items_rmt: it ties a trace, or a part of one, to an item of a dataset in one run.
// Its JSON form is the raw event.
type RunItem struct {
	ProjectID          string      `col:"project_id" json:"projectId"`
	ID                 string      `col:"id" json:"id"`
	DatasetID          string      `col:"dataset_id" json:"datasetId"`
	RunID              string      `col:"dataset_run_id" json:"runId"`
	ItemID             string      `col:"dataset_item_id" json:"datasetItemId"`
	TraceID            string      `col:"trace_id" json:"traceId"`
	ObservationID      *string     `col:"observation_id" json:"observationId"`
	RunName            string      `col:"dataset_run_name" json:"runName"`
	RunDescription     *string     `col:"dataset_run_description" json:"runDescription"`
	RunMetadata        Map[string] `col:"dataset_run_metadata" json:"runMetadata"`
	RunCreatedAt       Time        `col:"dataset_run_created_at" json:"runCreatedAt"`
	ItemInput          *string     `col:"dataset_item_input" json:"itemInput"`
	ItemExpectedOutput *string     `col:"dataset_item_expected_output" json:"itemExpectedOutput"`
	ItemMetadata       Map[string] `col:"dataset_item_metadata" json:"itemMetadata"`
	ItemVersion        *Time       `col:"dataset_item_version" json:"itemVersion"`
	CreatedAt          Time        `col:"created_at" json:"createdAt"`
	UpdatedAt          Time        `col:"updated_at" json:"-"`
	EventTS            Time        `col:"event_ts" json:"-"`
}
