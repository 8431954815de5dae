package testenv

import (
	"os/exec"
	"path/filepath"

	"github.com/tracefold/tracefold/internal/embedded/datadir"
)

// kafkaReader pins confluent-kafka, which is built on librdkafka and shares no code with Tracefold's client.
const kafkaReader = "python-kafka"

// Billing returns the command that runs the billing consumer of the docs.
func Billing(t TB, args ...string) *exec.Cmd {
	t.Helper()
	return kafkaProgram(t, billingScript(t), args...)
}

// AvroReader returns the command that follows a topic of an Avro feed, and prints each record as a line of JSON.
func AvroReader(t TB, connection datadir.Connection, registryURL, topic string) *exec.Cmd {
	t.Helper()
	cmd := kafkaProgram(t, filepath.Join(clientsDir(t), kafkaReader, "main.py"))
	cmd.Env = append(cmd.Env, "KAFKA_ADDRESS="+connection.KafkaAddress, "KAFKA_USER="+connection.KafkaUser,
		"KAFKA_PASSWORD="+connection.KafkaPassword, "REGISTRY_URL="+registryURL, "TOPIC="+topic)
	return cmd
}

// LintBilling checks the billing consumer by the clients' rules.
func LintBilling(t TB) {
	t.Helper()
	l := installLinters(t)
	rules := filepath.Join(clientsDir(t), "pyproject.toml")
	bin := venv(t, kafkaReader)
	folder, script := filepath.Split(billingScript(t))
	l.ruff(folder, "--config", rules)
	l.mypy(folder, "--config-file", rules, "--python-executable", filepath.Join(bin, "python"),
		"--cache-dir", filepath.Join(bin, "..", "mypy"), script)
}

func billingScript(t TB) string {
	t.Helper()
	return filepath.Join(moduleRoot(t), "docs", "use", "billing.py")
}

func kafkaProgram(t TB, script string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(filepath.Join(venv(t, kafkaReader), "python"), append([]string{script}, args...)...)
	// A bare environment keeps out the user's own proxy settings.
	cmd.Env = []string{"PYTHONUTF8=1"}
	return cmd
}
