package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	condaHelm    = "kubernetes-helm=4.2.0"
	condaCompose = "docker-compose=5.5.1"
	condaNginx   = "nginx=1.30.0"
)

// pinned returns the path of a program within its package. Without micromamba, the one on PATH serves.
func pinned(t TB, spec, path, alternative string) string {
	t.Helper()
	if program := filepath.Base(path); onPath(program) && !onPath("micromamba") {
		return program
	}
	return filepath.Join(conda(t, spec, alternative), path)
}

// Helm returns a command that runs Helm with none of the user's settings, and so with no cluster.
func Helm(t TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(pinned(t, condaHelm, "bin/helm", "Helm (brew install helm, or one of its releases)"), args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

// Compose returns a command that runs Docker Compose with only env.
// It is for `config`, which needs no container engine.
func Compose(t TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	const alternative = "docker-compose 2.23 or newer (apt install docker-compose, brew install docker-compose)"
	cmd := exec.Command(pinned(t, condaCompose, "bin/docker-compose", alternative), args...)
	home := t.TempDir()
	cmd.Env = append([]string{"HOME=" + home, "DOCKER_HOST=unix://" + filepath.Join(home, "none.sock")}, env...)
	return cmd
}

// NginxServer is a running nginx.
type NginxServer struct {
	t            TB
	program, dir string
}

// Nginx starts nginx with config in its http block, and waits until it listens on addr, which config must name.
func Nginx(t TB, addr, config string) *NginxServer {
	t.Helper()
	program := pinned(t, condaNginx, "sbin/nginx", "nginx (apt install nginx, brew install nginx)")
	s := &NginxServer{t: t, program: program, dir: t.TempDir()}
	main := "daemon off; pid nginx.pid; events {} http { access_log off;"
	if os.Geteuid() == 0 {
		// Its workers would otherwise lose the right to the folder.
		main = "user root; " + main
	}
	for _, use := range []string{"client_body", "proxy", "fastcgi", "scgi", "uwsgi"} {
		main += fmt.Sprintf(" %s_temp_path %[1]s;", use)
	}
	WriteFile(t, filepath.Join(s.dir, "nginx.conf"), main+" include site.conf; }")
	WriteFile(t, filepath.Join(s.dir, "site.conf"), config)
	StartProcess(t, "nginx", s.command()).WaitReady(func() error {
		connection, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	return s
}

func (s *NginxServer) command(args ...string) *exec.Cmd {
	common := []string{"-p", s.dir, "-c", filepath.Join(s.dir, "nginx.conf"), "-e", "stderr"}
	return exec.Command(s.program, append(common, args...)...)
}

// Reload tells nginx to take another config, which it does a moment later.
func (s *NginxServer) Reload(config string) {
	s.t.Helper()
	WriteFile(s.t, filepath.Join(s.dir, "site.conf"), config)
	Run(s.t, s.command("-s", "reload"))
}
