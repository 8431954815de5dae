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

func (s *Service) getConfig(r *http.Request, name string) (answer, error) {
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
func (s *Service) changeConfig(r *http.Request, name string) (answer, error) {
	if _, err := s.find(name); err != nil {
		return answer{}, fmt.Errorf("%w %s", err, fixedSet)
	}
	changes, err := readConfig(r)
	if err != nil {
		return answer{}, err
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
	return "", refuse(http.StatusNotFound, "There is no plugin %q. There are %s.", plugin, strings.Join(s.classes(), ", "))
}

func definition(key, kind, about string, order int) map[string]any {
	return map[string]any{
		"name": key, "type": kind, "required": false, "default_value": nil, "importance": "MEDIUM", "documentation": about,
		"group": configGroup, "order": order, "order_in_group": order, "width": "SHORT", "display_name": key, "dependents": []string{},
	}
}

func definitions() (all []map[string]any) {
	for i, live := range settings {
		all = append(all, definition(live.key, "INT", fmt.Sprintf("%s From %d to %d.", live.about, live.least, live.most), i+1))
	}
	return all
}

func (s *Service) getPluginConfig(_ *http.Request, plugin string) (answer, error) {
	_, err := s.findClass(plugin)
	return ok(definitions(), err)
}

// validate judges the fixed keys only if the config names a connector: some tools send made-up topics, just to learn
// the definitions.
func (s *Service) validate(r *http.Request, plugin string) (answer, error) {
	class, err := s.findClass(plugin)
	if err != nil {
		return answer{}, err
	}
	sent, err := readConfig(r)
	if err != nil {
		return answer{}, err
	}
	var fixed map[string]string
	if name := sent["name"]; name != nil && slices.Contains(s.Names(), *name) {
		fixed = fixedConfig(s.tracker.Kafka.Stage(*name))
	}
	defined := definitions()
	for _, key := range slices.Sorted(maps.Keys(sent)) {
		if _, err := check(fixed, key, sent[key]); err != nil && fixed != nil && !slices.ContainsFunc(settings, func(s setting) bool { return s.key == key }) {
			defined = append(defined, definition(key, "STRING", "This key cannot be changed.", -1))
		}
	}
	var configs []map[string]any
	errorCount := 0
	for _, d := range defined {
		key, complaints := d["name"].(string), []string{}
		if _, err := check(fixed, key, sent[key]); err != nil {
			complaints, errorCount = append(complaints, err.Error()), errorCount+1
		}
		configs = append(configs, map[string]any{"definition": d, "value": map[string]any{
			"name": key, "value": sent[key], "recommended_values": []string{}, "errors": complaints, "visible": true,
		}})
	}
	return ok(map[string]any{"name": class, "error_count": errorCount, "groups": []string{configGroup}, "configs": configs}, nil)
}
