package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// leastRetentionDays is the shortest retention that Langfuse's API takes.
const leastRetentionDays = 3

// presentProject returns a project as replies give it. retention has the days for which a project's data is kept.
func presentProject(project catalog.Project, retention getter[int]) gin.H {
	reply := gin.H{
		"id":           project.ID,
		"name":         project.Name,
		"metadata":     gin.H{},
		"organization": gin.H{"id": project.Organization.ID, "name": project.Organization.Name},
	}
	if project.Metadata != nil {
		reply["metadata"] = project.Metadata
	}
	if days, set := retention.Get(project.ID); set {
		reply["retentionDays"] = days
	}
	return reply
}

// ownProject serves the route with which SDKs check a project's keys.
func ownProject(retention getter[int]) handler {
	return func(c *call) error {
		c.JSON(http.StatusOK, gin.H{"data": []gin.H{presentProject(c.project, retention)}})
		return nil
	}
}

func (p provisioning) listProjects(a *action) error {
	projects := []gin.H{}
	for _, project := range p.catalog.ProjectsOf(a.organization.ID) {
		reply := presentProject(project, p.catalog.Deletions.Retention)
		reply["createdAt"] = project.CreatedAt.Format(isoTime)
		reply["updatedAt"] = cmp.Or(project.UpdatedAt, project.CreatedAt).Format(isoTime)
		projects = append(projects, reply)
	}
	a.JSON(http.StatusOK, gin.H{"projects": projects})
	return nil
}

// projectChange is the body of a request that creates or updates a project. What is nil was left out.
type projectChange struct {
	catalog.ProjectEdit
	retentionDays *int
}

func (p provisioning) readProjectChange(a *action) (change projectChange, err error) {
	body, err := p.readChange(a, "name", "metadata", "retention")
	if err := cmp.Or(err, checkStrings(body, "name")); err != nil {
		return change, err
	}
	if name := body.Get("name"); name.IsSet() {
		change.Name = new(name.Str())
	}
	if metadata := body.Get("metadata"); metadata.IsSet() {
		if metadata.Kind() != jsonv.Object {
			return change, invalidField("metadata", "it must be an object")
		}
		change.Metadata = json.RawMessage(metadata.JSON())
	}
	if retention := body.Get("retention"); retention.IsSet() {
		days, isWhole := retention.Int()
		if !isWhole || (days != 0 && days < leastRetentionDays) || days > deletion.MaxRetentionDays {
			return change, invalidField("retention", fmt.Sprintf(
				"it must be a whole number of days from %d to %d, or 0 to keep data for ever",
				leastRetentionDays, deletion.MaxRetentionDays))
		}
		change.retentionDays = new(int(days))
	}
	return change, nil
}

func (p provisioning) createProject(a *action) error {
	change, err := p.readProjectChange(a)
	if err != nil {
		return err
	}
	project, err := p.catalog.CreateProjectIn(a.ctx, a.organization, change.ProjectEdit)
	if err != nil {
		return err
	}
	a.record("project", project.ID)
	// A new project keeps its data for ever as it is.
	if change.retentionDays != nil && *change.retentionDays == 0 {
		change.retentionDays = nil
	}
	return p.finishProject(a, project, change.retentionDays)
}

func (p provisioning) updateProject(a *action) error {
	change, err := p.readProjectChange(a)
	if err != nil {
		return err
	}
	project, err := p.catalog.EditProject(a.ctx, a.target.ID, change.ProjectEdit)
	if err != nil {
		return err
	}
	return p.finishProject(a, project, change.retentionDays)
}

// finishProject sets the retention last, so that a request which is refused deletes nothing.
func (p provisioning) finishProject(a *action, project catalog.Project, retentionDays *int) error {
	a.record("name", project.Name)
	if retentionDays != nil {
		a.record("days", *retentionDays)
		if err := p.deletions.SetRetention(a.ctx, project.ID, *retentionDays); err != nil {
			return err
		}
	}
	a.JSON(http.StatusOK, presentProject(project, p.catalog.Deletions.Retention))
	return nil
}

func (p provisioning) deleteProject(a *action) error {
	id, err := p.deletions.DeleteProject(a.ctx, a.target.ID)
	a.record("id", id)
	if err != nil {
		return err
	}
	a.JSON(http.StatusAccepted, gin.H{
		"success": true, "message": "The project is gone, and its data is being deleted.", "deletionId": id,
	})
	return nil
}
