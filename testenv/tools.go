package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const (
	condaJava   = "openjdk=17"
	condaMaven  = "maven=3.9"
	condaPython = "python=3.12"
	minJava     = 17
)

// conda installs one conda-forge package into the cache and returns its prefix. Where that needs
// micromamba and there is none, it fails and names the alternative, which is what to install by hand.
func conda(t TB, spec, alternative string) string {
	t.Helper()
	dir := Install(t, strings.ReplaceAll(spec, "=", "-"), func(dir string) {
		if !onPath("micromamba") {
			t.Fatalf("testenv: install %s; or put micromamba on PATH, and %s is fetched from conda-forge",
				alternative, spec)
		}
		Run(t, exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge", spec))
	})
	return filepath.Join(dir, "env")
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

var javaProperty = regexp.MustCompile(`(?s)java\.home = ([^\n]+).*java\.specification\.version = (\d+)`)

// javaHome returns the home of the Java on PATH if it is new enough, or else of one in the cache.
func javaHome(t TB) string {
	t.Helper()
	out, _ := exec.Command("java", "-XshowSettings:properties", "-version").CombinedOutput() // No Java, no match.
	if match := javaProperty.FindStringSubmatch(string(out)); match != nil {
		if version, _ := strconv.Atoi(match[2]); version >= minJava {
			return match[1]
		}
	}
	const alternative = "Java 17 or newer (apt install default-jre-headless, brew install openjdk)"
	return filepath.Join(conda(t, condaJava, alternative), "lib", "jvm")
}

// Java returns a command that runs Java 17 or newer with args, tuned to start fast in little memory.
func Java(t TB, args ...string) *exec.Cmd {
	t.Helper()
	tuning := []string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m",
		"-Djava.net.preferIPv4Stack=true",
	}
	return exec.Command(filepath.Join(javaHome(t), "bin", "java"), append(tuning, args...)...)
}

const mavenDependency = "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>"

// MavenClassPath returns the class path of artifacts, each "group:name:version", and of all they need.
func MavenClassPath(t TB, artifacts ...string) string {
	t.Helper()
	dir := Install(t, "jars-"+digest(artifacts...), func(dir string) {
		var pom strings.Builder
		pom.WriteString("<project><modelVersion>4.0.0</modelVersion>")
		pom.WriteString("<groupId>tracefold</groupId><artifactId>testenv</artifactId><version>1</version>")
		pom.WriteString("<dependencies>")
		for _, artifact := range artifacts {
			parts := strings.Split(artifact, ":")
			if len(parts) != 3 {
				t.Fatalf("testenv: the Maven artifact %q is not group:name:version", artifact)
			}
			fmt.Fprintf(&pom, mavenDependency, parts[0], parts[1], parts[2])
		}
		WriteFile(t, filepath.Join(dir, "pom.xml"), pom.String()+"</dependencies></project>")

		mvn := "mvn"
		if !onPath(mvn) {
			mvn = filepath.Join(conda(t, condaMaven, "Maven (apt install maven, brew install maven)"), "bin", mvn)
		}
		cmd := exec.Command(mvn, "--batch-mode", "--quiet",
			"-DincludeScope=runtime", "-DoutputDirectory=lib", "-Dmdep.prependGroupId=true",
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "JAVA_HOME="+javaHome(t))
		// Two Mavens must not fill the user's repository at once.
		defer lock(t, filepath.Join(CacheDir(t), "maven.lock")).Close()
		Run(t, cmd)
	})
	return filepath.Join(dir, "lib", "*")
}

// python returns the Python on PATH if every pinned SDK runs on it and it can make a virtual environment,
// or else one in the cache.
func python(t TB) string {
	t.Helper()
	const check = "import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))"
	if exec.Command("python3", "-c", check).Run() == nil {
		return "python3"
	}
	const alternative = "Python 3.11 to 3.13 with venv, as python3 (apt install python3-venv, brew install python@3.13)"
	return filepath.Join(conda(t, condaPython, alternative), "bin", "python3")
}
