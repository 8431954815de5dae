package usage

// The usage keys of a call's two sides, and of their total.
const (
	InputKey  = "input"
	OutputKey = "output"
	TotalKey  = "total"
)

// Quantity is what a count counts, whichever name it came under.
type Quantity uint8

// The quantities. The parts of a side are listed in the order in which they are taken out of it.
const (
	// Custom belongs to neither side. It is added to the total, and is charged only at a price of its own name.
	Custom Quantity = iota
	// NotTokens is Custom in another unit, such as requests or seconds. Only a user's own keys add it to the total.
	NotTokens
	Total
	Input
	Output

	CacheRead
	// CachedAudio and CachedPart, which is any other kind of cached content, are parts of CacheRead.
	CachedAudio
	CachedPart
	CacheWrite
	// CacheWrite5m and CacheWrite1h are the parts of CacheWrite that have those lifetimes.
	CacheWrite5m
	CacheWrite1h
	// ToolPrompt is what a provider's own tools have added to the prompt.
	ToolPrompt
	InputAudio
	InputImage
	InputVideo
	// InputPart is any other breakdown of the input.
	InputPart
	InputText

	Reasoning
	OutputAudio
	OutputImage
	// OutputPart is any other breakdown of the output.
	OutputPart
	OutputText

	// Quantities is the number of quantities.
	Quantities
)

// group is a set of parts that a sender either all includes in their side, or all leaves out.
type group uint8

const (
	cacheReads group = 1 << iota
	cacheWrites
	toolPrompts
	inputKinds
	reasoningTokens
	outputKinds
	// customKeys belong to no side, but a reported total may or may not include them.
	customKeys
)

var quantities = [Quantities]struct {
	// key is the name that Tracefold gives the quantity. A breakdown that has no price of its own has none.
	key string
	// whole is the quantity that this one is a part of.
	whole Quantity
	group group
}{
	Custom:    {group: customKeys},
	NotTokens: {group: customKeys},
	Total:     {key: TotalKey},
	Input:     {key: InputKey},
	Output:    {key: OutputKey},

	CacheRead:    {"input_cached_tokens", Input, cacheReads},
	CachedAudio:  {"input_cached_audio_tokens", CacheRead, cacheReads},
	CachedPart:   {"", CacheRead, cacheReads},
	CacheWrite:   {"input_cache_creation", Input, cacheWrites},
	CacheWrite5m: {"input_cache_creation_5m", CacheWrite, cacheWrites},
	CacheWrite1h: {"input_cache_creation_1h", CacheWrite, cacheWrites},
	ToolPrompt:   {"input_tool_use_tokens", Input, toolPrompts},
	InputAudio:   {"input_audio_tokens", Input, inputKinds},
	InputImage:   {"input_image_tokens", Input, inputKinds},
	InputVideo:   {"input_video_tokens", Input, inputKinds},
	InputPart:    {"", Input, inputKinds},
	InputText:    {"", Input, inputKinds},

	Reasoning:   {"output_reasoning_tokens", Output, reasoningTokens},
	OutputAudio: {"output_audio_tokens", Output, outputKinds},
	OutputImage: {"output_image_tokens", Output, outputKinds},
	OutputPart:  {"", Output, outputKinds},
	OutputText:  {"", Output, outputKinds},
}

// Key returns the name that Tracefold gives q, or "" if q has none.
func (q Quantity) Key() string { return quantities[q].key }

// Whole returns the quantity that q is a part of, or Custom if q is no part.
func (q Quantity) Whole() Quantity { return quantities[q].whole }

// IsPart reports whether q is a part of the input or of the output.
func (q Quantity) IsPart() bool { return q > Output }

// Side returns Input or Output for a side and for its parts, and Custom for any other quantity.
func (q Quantity) Side() Quantity {
	switch {
	case q == Output || q >= Reasoning:
		return Output
	case q >= Input:
		return Input
	default:
		return Custom
	}
}

// IsOneThing reports whether two keys of quantity q are names for the same tokens.
func (q Quantity) IsOneThing() bool { return q.Key() != "" || q == InputText || q == OutputText }
