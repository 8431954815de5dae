package entity

import "github.com/tracefold/tracefold/internal/base/row"

// Prompt names a version of a project's prompt.
type Prompt struct {
	ProjectID, Name string
	Version         uint16
}

func promptOf(projectID, name string, version *uint16) Prompt {
	if version == nil {
		return Prompt{}
	}
	return Prompt{projectID, name, *version}
}

// Session is what Langfuse's list of sessions has of one.
type Session struct{ ProjectID, ID, Environment string }

// Found is a row that has no summary.
type Found struct {
	Position
	Bytes uint64 `col:"bytes"`
}

// Adopter is an entity that can go on from a row which another has written.
type Adopter interface {
	// IsNew reports whether the entity has had no event here.
	IsNew() bool
	Adopt(Found)
}

func (m *merged[R]) IsNew() bool { return m.Newest == 0 }

// Adopt leaves the version at zero, which no row has, so that the row is taken as it stands.
func (m *merged[R]) Adopt(row Found) {
	m.Live, m.Position, m.Bytes, m.state = true, row.Position, int(row.Bytes), nil
}

// CreatedAt returns the start that the input gives an observation in a create, if it does.
func (in Input) CreatedAt() (row.Time, bool) {
	for i := range in.events {
		if e := &in.events[i]; e.Observation != nil && !e.Update {
			return dateOf(e), true
		}
	}
	return 0, false
}

func (o *mergedOutput[R]) Names() (prompt Prompt, session Session) {
	switch r := any(o.row).(type) {
	case *row.Observation:
		if r != nil && r.PromptName != nil {
			prompt = promptOf(r.ProjectID, *r.PromptName, r.PromptVersion)
		}
	case *row.Trace:
		if r != nil && r.SessionID != nil {
			session = Session{r.ProjectID, *r.SessionID, r.Environment}
		}
	}
	return prompt, session
}

// Names looks at base only if it is new: an earlier output may be working on any other.
func (o *spanOutput) Names() (prompt Prompt, _ Session) {
	if o.first {
		e := o.base.decoded
		prompt = promptOf(e.ProjectID, e.PromptName, e.PromptVersion)
	}
	return prompt, Session{}
}

func (*readyOutput) Names() (Prompt, Session) { return Prompt{}, Session{} }
