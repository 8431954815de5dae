package connect

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// configGroup is the one group in which tools show the live keys.
const configGroup = "Batches"

func (s *Service) getConfig(r *http.Request, name string) (response, error) {
	info, err := s.Info(r.Context(), name)
	return ok(info.Config, err)
}

// readConfig takes a number or a boolean as its text, as Connect does.
func readConfig(r *http.Request) (map[string]*string, error) {
	var sent map[string]json.RawMessage
	if err := readJSON(r, &sent); err != nil {
		return nil, err
	}
	if sent == nil {
		return nil, refuse(http.StatusBadRequest, "The body must be a JSON object.")
	}
	config := map[string]*string{}
	for key, literal := range sent {
		var value *string
		if json.Unmarshal(literal, &value) != nil {
			value = new(string(literal))
		}
		config[key] = value
	}
	return config, nil
}

// changeConfig gives the live keys that a PUT leaves out back to the processes' own settings.
func (s *Service) changeConfig(r *http.Request, name string) (response, error) {
	if _, err := s.find(name); err != nil {
		return response{}, fmt.Errorf("%w %s", err, fixedSet)
	}
	changes, err := readConfig(r)
	if err != nil {
		return response{}, err
	}
	for _, live := range settings {
		if _, named := changes[live.key]; !named && r.Method == http.MethodPut {
			changes[live.key] = nil
		}
	}
	return ok(s.Configure(r.Context(), name, changes))
}

func (s *Service) classes() (classes []string) {
	for _, name := range s.Names() {
		classes = append(classes, classOf(name))
	}
	return slices.Compact(classes)
}

func (s *Service) plugins(version string) (plugins []map[string]string) {
	for _, class := range s.classes() {
		plugins = append(plugins, map[string]string{"class": class, "type": connectorType, "version": version})
	}
	return plugins
}

// findClass takes a plugin's name with or without its package.
func (s *Service) findClass(plugin string) (string, error) {
	for _, class := range s.classes() {
		if class == plugin || strings.HasSuffix(class, "."+plugin) {
			return class, nil
		}
	}
	known := strings.Join(s.classes(), ", ")
	return "", refuse(http.StatusNotFound, "There is no plugin %q. There are %s.", plugin, known)
}

func definition(key, kind, about string, order int) map[string]any {
	return map[string]any{
		"name": key, "display_name": key, "type": kind, "documentation": about,
		"required": false, "default_value": nil, "importance": "MEDIUM", "width": "SHORT", "dependents": []string{},
		"group": configGroup, "order": order, "order_in_group": order,
	}
}

func definitions() (all []map[string]any) {
	for i, live := range settings {
		about := fmt.Sprintf("%s From %d to %d.", live.about, live.least, live.most)
		all = append(all, definition(live.key, "INT", about, i+1))
	}
	return all
}

func (s *Service) getPluginConfig(_ *http.Request, plugin string) (response, error) {
	_, err := s.findClass(plugin)
	return ok(definitions(), err)
}

// validate checks the fixed keys only if the config names a connector: some tools send made-up topics, just to learn
// the definitions.
func (s *Service) validate(r *http.Request, plugin string) (response, error) {
	class, err := s.findClass(plugin)
	if err != nil {
		return response{}, err
	}
	sent, err := readConfig(r)
	if err != nil {
		return response{}, err
	}
	var fixed map[string]string
	if name := sent["name"]; name != nil && slices.Contains(s.Names(), *name) {
		fixed = fixedConfig(s.tracker.Kafka.Stage(*name))
	}
	defined := definitions()
	for _, key := range slices.Sorted(maps.Keys(sent)) {
		_, err := check(fixed, key, sent[key])
		isLive := slices.ContainsFunc(settings, func(s setting) bool { return s.key == key })
		if err != nil && fixed != nil && !isLive {
			defined = append(defined, definition(key, "STRING", "This key cannot be changed.", -1))
		}
	}
	var configs []map[string]any
	errorCount := 0
	for _, d := range defined {
		key := d["name"].(string)
		complaints := []string{}
		if _, err := check(fixed, key, sent[key]); err != nil {
			complaints = append(complaints, err.Error())
			errorCount++
		}
		configs = append(configs, map[string]any{"definition": d, "value": map[string]any{
			"name": key, "value": sent[key], "recommended_values": []string{}, "errors": complaints, "visible": true,
		}})
	}
	return ok(map[string]any{
		"name": class, "error_count": errorCount, "groups": []string{configGroup}, "configs": configs,
	}, nil)
}
