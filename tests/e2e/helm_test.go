//go:build !quick

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/testenv"
)

// render returns the chart's manifests with these values.
func render(t *testing.T, values ...string) string {
	t.Helper()
	return combinedOutput(t, testenv.Helm(t, "template", "prod", chart, "--set", strings.Join(values, ",")))
}

// manifest returns the manifest of that kind for one of the release's components.
func manifest(t *testing.T, rendered, kind, component string) string {
	t.Helper()
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		if strings.Contains(document, "kind: "+kind+"\nmetadata:\n  name: prod-tracefold-"+component+"\n") {
			return document
		}
	}
	t.Fatalf("there is no %s for %s", kind, component)
	return ""
}

func TestTheChartWithTLS(t *testing.T) {
	t.Parallel()
	rendered := render(t, "tls.secretName=ports", "grpc=true",
		"ingress.enabled=true", "ingress.host=traces.example", "ingress.grpc.host=otlp.example")
	wantKnownSettings(t, rendered)
	for role := range strings.SplitSeq(allRoles, ",") {
		pod := manifest(t, rendered, "Deployment", role)
		folder := captured(`"mountPath":"([^"]+)"`, pod)[0]
		wantPhrases(t, pod, `"secretName":"ports"`, folder+"/tls.crt", folder+"/tls.key")
		if strings.Count(pod, "scheme: HTTPS") != strings.Count(pod, "httpGet") {
			t.Errorf("a probe speaks plain HTTP: %s", pod)
		}
	}
	// The migration runs before anything that could issue the certificate is installed.
	if job := manifest(t, rendered, "Job", "migrate"); strings.Contains(job, "tls") {
		t.Errorf("the migration needs the certificate: %s", job)
	}
	wantPhrases(t, manifest(t, rendered, "Ingress", "http"), `backend-protocol":"HTTPS"`)
	wantPhrases(t, manifest(t, rendered, "Ingress", "grpc"), `backend-protocol":"GRPCS"`, "otlp.example")
}

func TestTheIngressLeadsEachRouteToAPodThatHasIt(t *testing.T) {
	t.Parallel()
	rendered := render(t, "ingress.enabled=true", "ingress.host=traces.example", "ingress.tlsSecretName=edge")
	ingress := manifest(t, rendered, "Ingress", "http")
	wantPhrases(t, ingress, `secretName: "edge"`, `backend-protocol":"HTTP"`)
	// The longest prefix wins, and the chart lists "/" last.
	rule := regexp.MustCompile(`path: (\S*?)/?, pathType: Prefix.* prod-tracefold-(\w+)`)
	rules := rule.FindAllStringSubmatch(ingress, -1)
	want := func(path, role string) {
		t.Helper()
		i := slices.IndexFunc(rules, func(rule []string) bool { return strings.HasPrefix(path+"/", rule[1]+"/") })
		roles := captured(`--roles=(\S+)`, manifest(t, rendered, "Deployment", rules[i][2]))[0]
		if !strings.Contains(roles, role) {
			t.Errorf("%s goes to pods with the roles %s", path, roles)
		}
	}
	for path := range query.Routes {
		want("/api/public"+path, "query")
	}
	for _, path := range []string{tracesPath, ingestionPath, scoresPath, runItemsPath, mediaPath} {
		want(path, "api")
	}
	if strings.Contains(ingress, "admin") {
		t.Errorf("the admin port is exposed: %s", ingress)
	}
}

func TestTheChartRunsTheFeed(t *testing.T) {
	t.Parallel()
	rendered := combinedOutput(t, testenv.Helm(t, "template", chart,
		"--set", "feed.encoding=json,feed.fields={io,metadata},feed.retention=1d"))
	wantKnownSettings(t, rendered)
	wantPhrases(t, rendered, "--roles=feed", `"TRACEFOLD_FEED", value: "json"`,
		`"TRACEFOLD_FEED_FIELDS", value: "io,metadata"`, `"TRACEFOLD_FEED_RETENTION", value: "1d"`)
}

func TestTheChartSignsInToKafka(t *testing.T) {
	t.Parallel()
	const tokenURL = "kafka.oauth.tokenUrl=https://login.example/token"
	rendered := render(t, tokenURL, "kafka.oauth.clientId=shop", "kafka.oauth.scope=s", "kafka.oauth.audience=a",
		"kafka.oauth.extensions.logicalCluster=lkc-1", "kafka.oauth.extensions.identityPoolId=pool-1")
	wantKnownSettings(t, rendered)
	for kind, component := range map[string]string{"Job": "migrate", "Deployment": "writer"} {
		wantPhrases(t, manifest(t, rendered, kind, component), "https://login.example/token",
			`CLIENT_ID", value: "shop"`, "identityPoolId=pool-1,logicalCluster=lkc-1")
	}
	wantPhrases(t, manifest(t, render(t, "kafka.iam=true"), "Job", "migrate"), `MECHANISM", value: "AWS_MSK_IAM"`)
	for values, want := range map[string]string{
		"kafka.iam=true," + tokenURL: "not both", "kafka.oauth.clientSecret=s": "clientSecret",
		"ingress.enabled=true": "ingress.host",
	} {
		out, _ := testenv.Helm(t, "template", chart, "--set", values).CombinedOutput()
		wantPhrases(t, string(out), "Error", want)
	}
}
