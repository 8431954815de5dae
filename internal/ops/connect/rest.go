package connect

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/ops/admin"
)

const (
	// apiVersion is the release of Kafka Connect whose routes these are. Clients choose their features by it.
	apiVersion   = "3.9.0"
	maxBodyBytes = 1 << 20
	fixedSet     = "Tracefold's connectors are fixed: they cannot be created or deleted. " +
		"Stop one to take it out of service."
)

// response is a route's status and its body, which may be nil.
type response struct {
	status int
	body   any
}

func ok(body any, err error) (response, error) { return response{http.StatusOK, body}, err }

// Mount adds Kafka Connect's REST API to mux. version is Tracefold's own.
func (s *Service) Mount(mux *admin.Mux, version string) {
	root := func(r *http.Request, _ string) (response, error) { return s.root(r.Context(), version) }
	plugins := func(*http.Request, string) (response, error) { return ok(s.plugins(version), nil) }
	for pattern, route := range map[string]func(r *http.Request, name string) (response, error){
		"GET /":                                         root,
		"GET /connectors":                               s.list,
		"POST /connectors":                              refuseFixed,
		"DELETE /connectors/{name}":                     refuseFixed,
		"GET /connectors/{name}":                        get(s.Info),
		"GET /connectors/{name}/status":                 get(s.Status),
		"GET /connectors/{name}/config":                 s.getConfig,
		"PUT /connectors/{name}/config":                 s.changeConfig,
		"PATCH /connectors/{name}/config":               s.changeConfig,
		"GET /connectors/{name}/tasks":                  s.getTasks,
		"GET /connectors/{name}/tasks-config":           s.getTasksConfig,
		"GET /connectors/{name}/tasks/{task}/status":    s.getTask,
		"POST /connectors/{name}/tasks/{task}/restart":  s.restartTask,
		"PUT /connectors/{name}/pause":                  verb(s.Pause, http.StatusAccepted),
		"PUT /connectors/{name}/resume":                 verb(s.Resume, http.StatusAccepted),
		"PUT /connectors/{name}/stop":                   verb(s.Stop, http.StatusNoContent),
		"POST /connectors/{name}/restart":               s.restart,
		"GET /connectors/{name}/topics":                 s.getTopics,
		"PUT /connectors/{name}/topics/reset":           s.resetTopics,
		"GET /connectors/{name}/offsets":                s.getOffsets,
		"PATCH /connectors/{name}/offsets":              s.patchOffsets,
		"DELETE /connectors/{name}/offsets":             s.deleteOffsets,
		"GET /connector-plugins":                        plugins,
		"GET /connector-plugins/{name}/config":          s.getPluginConfig,
		"PUT /connector-plugins/{name}/config/validate": s.validate,
	} {
		handler := func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			got, err := route(r, r.PathValue("name"))
			switch {
			case err != nil:
				Fail(w, err)
			case got.body == nil:
				w.WriteHeader(got.status)
			default:
				admin.Reply(w, got.status, got.body)
			}
		}
		// Connect takes every path with or without a slash at its end.
		mux.HandleFunc(strings.TrimSuffix(pattern, "/")+"/{$}", handler)
		if !strings.HasSuffix(pattern, "/") {
			mux.HandleFunc(pattern, handler)
		}
	}
}

// Fail answers with the error of one of the service's operations.
func Fail(w http.ResponseWriter, err error) {
	refusal, refused := errors.AsType[*Refusal](err)
	if !refused {
		refusal = &Refusal{Status: http.StatusInternalServerError}
	}
	if refusal.Status == http.StatusMethodNotAllowed {
		w.Header().Set("Allow", http.MethodGet)
	}
	admin.Fail(w, refusal.Status, err.Error())
}

func refuseFixed(*http.Request, string) (response, error) { //nolint:unparam // The routes share one signature.
	return response{}, refuse(http.StatusMethodNotAllowed, fixedSet)
}

func get[T any](read func(context.Context, string) (T, error)) func(*http.Request, string) (response, error) {
	return func(r *http.Request, name string) (response, error) { return ok(read(r.Context(), name)) }
}

func verb(do func(context.Context, string) error, status int) func(*http.Request, string) (response, error) {
	return func(r *http.Request, name string) (response, error) {
		return response{status: status}, do(r.Context(), name)
	}
}

func readJSON(r *http.Request, into any) error {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(body), "\ufeff")), into)
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "The body cannot be read: %v.", err)
	}
	return nil
}

func (s *Service) root(ctx context.Context, version string) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	metadata, err := s.admin.BrokerMetadata(ctx)
	return ok(map[string]string{
		"version": apiVersion, "commit": "tracefold-" + version, "kafka_cluster_id": metadata.Cluster,
	}, err)
}

func (s *Service) list(r *http.Request, _ string) (response, error) {
	expand := r.URL.Query()["expand"]
	if len(expand) == 0 {
		return ok(s.Names(), nil)
	}
	all := map[string]map[string]any{}
	for _, name := range s.Names() {
		var statusErr, infoErr error
		all[name] = map[string]any{}
		if slices.Contains(expand, "status") {
			all[name]["status"], statusErr = s.Status(r.Context(), name)
		}
		if slices.Contains(expand, "info") && statusErr == nil {
			all[name]["info"], infoErr = s.Info(r.Context(), name)
		}
		if err := errors.Join(statusErr, infoErr); err != nil {
			return response{}, err
		}
	}
	return ok(all, nil)
}

func (s *Service) getTasks(r *http.Request, name string) (response, error) {
	info, err := s.Info(r.Context(), name)
	tasks := []map[string]any{}
	for _, id := range info.Tasks {
		tasks = append(tasks, map[string]any{"id": id, "config": info.Config})
	}
	return ok(tasks, err)
}

func (s *Service) getTasksConfig(r *http.Request, name string) (response, error) {
	info, err := s.Info(r.Context(), name)
	configs := map[string]any{}
	for _, id := range info.Tasks {
		configs[name+"-"+strconv.Itoa(id.Task)] = info.Config
	}
	return ok(configs, err)
}

func taskOf(r *http.Request) (int, error) {
	id, err := strconv.Atoi(r.PathValue("task"))
	if err != nil {
		return 0, refuse(http.StatusNotFound, "A task is named by its number, not by %q.", r.PathValue("task"))
	}
	return id, nil
}

func (s *Service) getTask(r *http.Request, name string) (response, error) {
	id, err := taskOf(r)
	if err != nil {
		return response{}, err
	}
	return ok(s.Task(r.Context(), name, id))
}

func (s *Service) restartTask(r *http.Request, name string) (response, error) {
	id, err := taskOf(r)
	if err == nil {
		err = s.RestartTask(r.Context(), name, id)
	}
	return response{status: http.StatusNoContent}, err
}

// restart acts on the tasks with or without includeTasks, because a connector here is nothing but its tasks.
func (s *Service) restart(r *http.Request, name string) (response, error) {
	isSet := func(flag string) bool { return strings.EqualFold(r.URL.Query().Get(flag), "true") }
	status, err := s.Restart(r.Context(), name, isSet("onlyFailed"))
	if !isSet("includeTasks") && !isSet("onlyFailed") {
		return response{status: http.StatusNoContent}, err
	}
	return response{http.StatusAccepted, status}, err
}

func (s *Service) getTopics(_ *http.Request, name string) (response, error) {
	topics, err := s.Topics(name)
	return ok(map[string]any{name: map[string]any{"topics": topics}}, err)
}

// resetTopics has nothing to forget: a connector's topics never change.
func (s *Service) resetTopics(_ *http.Request, name string) (response, error) {
	_, err := s.find(name)
	return response{status: http.StatusAccepted}, err
}
