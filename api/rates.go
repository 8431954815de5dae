package api

import (
	"cmp"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// replyRates answers with a project's throttle and quota.
func replyRates(a *action, tenant catalog.Tenant) error {
	a.record("throttle", tenant.Throttle, "quota", tenant.Quota)
	a.JSON(http.StatusOK, gin.H{
		"projectId": a.target.ID, "throttle": orNull(tenant.Throttle), "quota": orNull(tenant.Quota),
	})
	return nil
}

func (p provisioning) getRates(a *action) error { return replyRates(a, p.catalog.Tenant(a.target.ID)) }

func (p provisioning) setRates(a *action) error {
	body, err := p.readChange(a, "throttle", "quota")
	if err := cmp.Or(err, checkRate(body, "throttle"), checkRate(body, "quota")); err != nil {
		return err
	}
	// Null gives zero, which lifts the limit.
	tenant, err := p.catalog.ChangeTenant(a.ctx, a.target.ID, func(tenant *catalog.Tenant) {
		if throttle := body.Get("throttle"); throttle.Present() {
			tenant.Throttle, _ = throttle.Float()
		}
		if quota := body.Get("quota"); quota.Present() {
			tenant.Quota, _ = quota.Float()
		}
	})
	if err != nil {
		return err
	}
	return replyRates(a, tenant)
}

// checkRate refuses zero, which could be meant as no limit or as no events.
func checkRate(body jsonv.Value, field string) error {
	value := body.Get(field)
	if perSecond, _ := value.Float(); value.IsSet() && perSecond <= 0 {
		return invalidField(field, "it must be a number of events a second above zero, or null for no limit")
	}
	return nil
}

// referRatesToOperator answers beside Langfuse, whose organisations' keys Tracefold does not know.
func referRatesToOperator(c *gin.Context) {
	replyJSON(c, refuse(http.StatusMethodNotAllowed,
		"This installation runs beside Langfuse. Set a throttle or a quota with `tracefold tenants`."))
}
