package row

// The tables that the pipeline writes.
const (
	Traces       = "traces"
	Observations = "observations"
	Scores       = "scores"
	Staging      = "tracefold_staging"
	// LangfuseStaging is written only by Langfuse.
	LangfuseStaging = "observations_batch_staging"
	EventsFull      = "events_full"
	EventsCore      = "events_core"
	RunItems        = "dataset_run_items_rmt"
	Summaries       = "tracefold_summaries"
)

// Stamps are the columns that say when a row was made and which version of it is live.
type Stamps struct {
	CreatedAt Time  `col:"created_at"`
	UpdatedAt Time  `col:"updated_at"`
	EventTS   Time  `col:"event_ts"`
	IsDeleted uint8 `col:"is_deleted"`
}

// Attribution names the key and the SDK that sent a row.
type Attribution struct {
	APIKey     string `col:"ingestion_api_key"`
	SDKName    string `col:"ingestion_sdk_name"`
	SDKVersion string `col:"ingestion_sdk_version"`
}

// Usage holds what the client reported about a model call, and what pricing made of it.
type Usage struct {
	ProvidedUsageDetails Map[uint64] `col:"provided_usage_details"`
	UsageDetails         Map[uint64] `col:"usage_details"`
	ProvidedCostDetails  Map[Money]  `col:"provided_cost_details"`
	CostDetails          Map[Money]  `col:"cost_details"`
	PricingTierID        *string     `col:"usage_pricing_tier_id"`
	PricingTierName      *string     `col:"usage_pricing_tier_name"`
}

// Tools holds the tools that a model was offered and those that it called.
type Tools struct {
	ToolDefinitions Map[string] `col:"tool_definitions"`
	ToolCalls       []string    `col:"tool_calls"`
	ToolCallNames   []string    `col:"tool_call_names"`
}

// Trace is a row of traces.
type Trace struct {
	ProjectID   string      `col:"project_id"`
	ID          string      `col:"id"`
	Timestamp   Time        `col:"timestamp"`
	Name        string      `col:"name"`
	UserID      *string     `col:"user_id"`
	SessionID   *string     `col:"session_id"`
	Metadata    Map[string] `col:"metadata"`
	Release     *string     `col:"release"`
	Version     *string     `col:"version"`
	Environment string      `col:"environment"`
	Public      bool        `col:"public"`
	Bookmarked  bool        `col:"bookmarked"`
	Tags        []string    `col:"tags"`
	Input       *string     `col:"input"`
	Output      *string     `col:"output"`
	Stamps
}

// Observation is a row of observations.
type Observation struct {
	ProjectID           string      `col:"project_id"`
	ID                  string      `col:"id"`
	TraceID             string      `col:"trace_id"`
	Environment         string      `col:"environment"`
	Type                string      `col:"type"`
	ParentObservationID *string     `col:"parent_observation_id"`
	StartTime           Time        `col:"start_time"`
	EndTime             *Time       `col:"end_time"`
	Name                string      `col:"name"`
	Metadata            Map[string] `col:"metadata"`
	Level               string      `col:"level"`
	StatusMessage       *string     `col:"status_message"`
	Version             *string     `col:"version"`
	Input               *string     `col:"input"`
	Output              *string     `col:"output"`
	ProvidedModelName   *string     `col:"provided_model_name"`
	InternalModelID     *string     `col:"internal_model_id"`
	ModelParameters     *string     `col:"model_parameters"`
	TotalCost           *Money      `col:"total_cost"`
	CompletionStartTime *Time       `col:"completion_start_time"`
	PromptID            *string     `col:"prompt_id"`
	PromptName          *string     `col:"prompt_name"`
	PromptVersion       *uint16     `col:"prompt_version"`
	Usage
	Tools
	Stamps
}

// Staged is a row of tracefold_staging: an observation, or a trace in the form of one.
type Staged struct {
	Observation
	Attribution
	StagedAt Time `col:"s3_first_seen_timestamp"`
}

// Score is a row of scores.
type Score struct {
	ProjectID        string      `col:"project_id"`
	ID               string      `col:"id"`
	Timestamp        Time        `col:"timestamp"`
	Environment      string      `col:"environment"`
	TraceID          *string     `col:"trace_id"`
	SessionID        *string     `col:"session_id"`
	DatasetRunID     *string     `col:"dataset_run_id"`
	ObservationID    *string     `col:"observation_id"`
	Name             string      `col:"name"`
	Value            float64     `col:"value"`
	Source           string      `col:"source"`
	Comment          *string     `col:"comment"`
	Metadata         Map[string] `col:"metadata"`
	AuthorUserID     *string     `col:"author_user_id"`
	ConfigID         *string     `col:"config_id"`
	DataType         string      `col:"data_type"`
	StringValue      *string     `col:"string_value"`
	LongStringValue  string      `col:"long_string_value"`
	QueueID          *string     `col:"queue_id"`
	ExecutionTraceID *string     `col:"execution_trace_id"`
	Attribution
	Stamps
}

// TraceFields are the columns that a span takes from its trace when it has no value of its own.
type TraceFields struct {
	TraceName string   `col:"trace_name"`
	UserID    string   `col:"user_id"`
	SessionID string   `col:"session_id"`
	Release   string   `col:"release"`
	Tags      []string `col:"tags"`
}

// Experiment ties a span to an item of a dataset run.
type Experiment struct {
	ExperimentID                 string   `col:"experiment_id"`
	ExperimentName               string   `col:"experiment_name"`
	ExperimentMetadataNames      []string `col:"experiment_metadata_names"`
	ExperimentMetadataValues     []string `col:"experiment_metadata_values"`
	ExperimentDescription        string   `col:"experiment_description"`
	ExperimentDatasetID          string   `col:"experiment_dataset_id"`
	ExperimentItemID             string   `col:"experiment_item_id"`
	ExperimentItemVersion        *Time    `col:"experiment_item_version"`
	ExperimentItemExpectedOutput string   `col:"experiment_item_expected_output"`
	ExperimentItemMetadataNames  []string `col:"experiment_item_metadata_names"`
	ExperimentItemMetadataValues []string `col:"experiment_item_metadata_values"`
	ExperimentItemRootSpanID     string   `col:"experiment_item_root_span_id"`
}

// Event is a row of events_full: one span.
type Event struct {
	ProjectID            string   `col:"project_id"`
	TraceID              string   `col:"trace_id"`
	SpanID               string   `col:"span_id"`
	ParentSpanID         string   `col:"parent_span_id"`
	StartTime            Time     `col:"start_time"`
	EndTime              *Time    `col:"end_time"`
	Name                 string   `col:"name"`
	Type                 string   `col:"type"`
	Environment          string   `col:"environment"`
	Version              string   `col:"version"`
	Level                string   `col:"level"`
	StatusMessage        string   `col:"status_message"`
	CompletionStartTime  *Time    `col:"completion_start_time"`
	IsAppRoot            bool     `col:"is_app_root"`
	Bookmarked           bool     `col:"bookmarked"`
	Public               bool     `col:"public"`
	PromptID             string   `col:"prompt_id"`
	PromptName           string   `col:"prompt_name"`
	PromptVersion        *uint16  `col:"prompt_version"`
	ModelID              string   `col:"model_id"`
	ProvidedModelName    string   `col:"provided_model_name"`
	ModelParameters      string   `col:"model_parameters"`
	Input                string   `col:"input"`
	Output               string   `col:"output"`
	MetadataNames        []string `col:"metadata_names"`
	MetadataValues       []string `col:"metadata_values"`
	Source               string   `col:"source"`
	ServiceName          string   `col:"service_name"`
	ServiceVersion       string   `col:"service_version"`
	ScopeName            string   `col:"scope_name"`
	ScopeVersion         string   `col:"scope_version"`
	TelemetrySDKLanguage string   `col:"telemetry_sdk_language"`
	TelemetrySDKName     string   `col:"telemetry_sdk_name"`
	TelemetrySDKVersion  string   `col:"telemetry_sdk_version"`
	BlobStorageFilePath  string   `col:"blob_storage_file_path"`
	EventBytes           uint64   `col:"event_bytes"`
	TraceFields
	Usage
	Tools
	Experiment
	Attribution
	Stamps
}

// Summary is a row of tracefold_summaries: what the pipeline must remember about an entity beyond its row.
type Summary struct {
	// Key is a hash of the project, kind and id. It leads the table's order, so a lookup scans only integers.
	Key       uint64 `col:"key"`
	ProjectID string `col:"project_id"`
	Kind      string `col:"kind"`
	ID        string `col:"id"`
	// SubKey tells apart the summaries of one entity, such as those of a trace's spans.
	SubKey string `col:"part"`
	// Sequence grows with every write of this summary. The highest one is live.
	Sequence uint64 `col:"sequence"`
	// Time is that of the row. A retention removes both together.
	Time Time   `col:"time"`
	Data []byte `col:"data"`
}
