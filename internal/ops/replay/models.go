package replay

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// usedModel is a name that a project has sent, and the id of the model that priced it.
type usedModel struct {
	ProjectID string `col:"project_id"`
	Name      string `col:"sent"`
	ModelID   string `col:"matched"`
}

type text struct {
	Text string `col:"text"`
}

// choice stands for the rows that have one of these names or model ids, or for all calls.
type choice struct {
	names, ids []text
	all        bool
}

func (c choice) isEmpty() bool { return !c.all && len(c.names)+len(c.ids) == 0 }

// choose finds what an operator means by a model: the calls sent under that name, those that a model with that id or
// name has priced, and those that such a model would price now. The last are the ones that a new model is meant for.
// If no model is wanted, it chooses all calls.
func choose(book *pricing.Book, projectID, wanted string, used []usedModel, period window) (c choice) {
	if len(used) == 0 {
		return c
	}
	if wanted == "" {
		return choice{all: true}
	}
	wanted = strings.TrimSpace(wanted)
	models := slices.DeleteFunc(book.Models(projectID), func(m pricing.Model) bool {
		return m.ID != wanted && !strings.EqualFold(m.Name, wanted)
	})
	for _, u := range used {
		if u.Name == "" {
			continue
		}
		hasPriced := func(m pricing.Model) bool { return m.ID == u.ModelID }
		wouldPrice := func(m pricing.Model) bool {
			// A model that does not win at its own start never does.
			call := row.Event{ProjectID: projectID, ProvidedModelName: u.Name, StartTime: row.TimeOf(period.from)}
			if m.StartDate != nil {
				call.StartTime = max(call.StartTime, row.TimeOf(*m.StartDate))
			}
			book.PriceEvent(&call, true)
			return call.ModelID == m.ID && call.StartTime < row.TimeOf(period.to)
		}
		switch {
		case strings.EqualFold(strings.TrimSpace(u.Name), wanted) || slices.ContainsFunc(models, wouldPrice):
			c.names = append(c.names, text{u.Name})
		case u.ModelID == "":
		case u.ModelID == wanted || slices.ContainsFunc(models, hasPriced):
			c.ids = append(c.ids, text{u.ModelID})
		}
	}
	return c
}
