package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"os/user"
	"time"
)

type operatorKey struct{}

// WithOperator notes who makes a request to a private route, for Audit.
func WithOperator(r *http.Request, name string) *http.Request {
	operator := r.RemoteAddr
	if name != "" {
		operator = name[:min(len(name), 100)] + "@" + operator
	}
	return r.WithContext(context.WithValue(r.Context(), operatorKey{}, operator))
}

// Audit logs an action that an operator has taken, such as "pause connector", with details as slog takes them.
// The operator is the caller of the private route that ctx comes from, or else the user who runs this command.
func Audit(ctx context.Context, log *slog.Logger, action string, details ...any) {
	audit(ctx, log, slog.LevelInfo, action, details)
}

// AuditLoss is Audit for an action that gives up data. It logs at the level of an error.
func AuditLoss(ctx context.Context, log *slog.Logger, action string, details ...any) {
	audit(ctx, log, slog.LevelError, action, details)
}

// audit writes whatever level the log is set to.
func audit(ctx context.Context, log *slog.Logger, level slog.Level, action string, details []any) {
	via := "http"
	operator, ok := ctx.Value(operatorKey{}).(string)
	if !ok {
		via = "cli"
		operator, _ = os.Hostname()
		if current, err := user.Current(); err == nil {
			operator = current.Username + "@" + operator
		}
	}
	record := slog.NewRecord(time.Now(), level, "operator action", 0)
	record.Add(append([]any{"action", action, "operator", operator, "via", via}, details...)...)
	_ = log.Handler().Handle(ctx, record)
}
