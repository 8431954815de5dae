package format

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

// prefixes are what each kind of record begins with: in Confluent's wire format, a zero and the id of its schema.
type prefixes struct{ spanKey, spanValue, scoreKey, scoreValue []byte }

// registry is a schema registry with Confluent's API.
type registry struct {
	client *sr.Client
	// address has no user and no password.
	address                 string
	spansTopic, scoresTopic string
}

func openRegistry(config Config) (*registry, error) {
	if config.RegistryURL == "" {
		return nil, errors.New("a feed in Avro needs the URL of a schema registry")
	}
	address, err := url.Parse(strings.TrimSpace(config.RegistryURL))
	// The parser's error would quote the password. A password with an unescaped /, ? or # leaves an @ after the host.
	if err != nil || (address.Scheme != "http" && address.Scheme != "https") || address.Host == "" ||
		strings.Contains(address.Path, "@") || address.RawQuery != "" || address.Fragment != "" {
		return nil, errors.New("the schema registry's URL is not http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH], " +
			"with any /, ?, # or % in the password written as %2F, %3F, %23 or %25")
	}
	options := []sr.ClientOpt{sr.UserAgent("tracefold")}
	if address.User != nil {
		password, _ := address.User.Password()
		options = append(options, sr.BasicAuth(address.User.Username(), password))
		address.User = nil
	}
	r := &registry{
		address:    strings.TrimRight(address.String(), "/"),
		spansTopic: config.SpansTopic, scoresTopic: config.ScoresTopic,
	}
	r.client, err = sr.NewClient(append(options, sr.URLs(r.address))...)
	return r, err
}

// register gives each schema to the subject that Confluent's TopicNameStrategy expects. A schema that is there
// already keeps its id.
func (r *registry) register(ctx context.Context) (p prefixes, err error) {
	for _, subject := range []struct {
		name, schema string
		prefix       *[]byte
	}{
		{r.spansTopic + "-key", spanKey.schema(), &p.spanKey},
		{r.spansTopic + "-value", spanValue.schema(), &p.spanValue},
		{r.scoresTopic + "-key", scoreKey.schema(), &p.scoreKey},
		{r.scoresTopic + "-value", scoreValue.schema(), &p.scoreValue},
	} {
		const chosenByRegistry = -1
		schema := sr.Schema{Schema: subject.schema}
		schemaID, err := r.client.RegisterSchema(ctx, subject.name, schema, chosenByRegistry, chosenByRegistry)
		if refusal, isRefusal := errors.AsType[*sr.ResponseError](err); isRefusal {
			err = fmt.Errorf("status %d: %.300s", refusal.StatusCode, refusal.Error())
		}
		if err == nil && schemaID <= 0 {
			err = errors.New("the answer has no schema id, so this is not a registry with Confluent's API")
		}
		if err == nil {
			*subject.prefix, err = new(sr.ConfluentHeader).AppendEncode(nil, schemaID, nil)
		}
		if err != nil {
			return p, fmt.Errorf("register the subject %s at %s: %w", subject.name, r.address, err)
		}
	}
	return p, nil
}
