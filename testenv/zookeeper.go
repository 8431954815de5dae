package testenv

import (
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"time"
)

// zooKeeperArtifacts adds to the server two libraries that it needs and does not bring.
var zooKeeperArtifacts = []string{
	"org.apache.zookeeper:zookeeper:3.9.6",
	"io.dropwizard.metrics:metrics-core:4.1.12.1",
	"org.xerial.snappy:snappy-java:1.1.10.5",
}

// ClickHouseReplica starts ZooKeeper and a server on which replicated tables can be created, without ON CLUSTER.
// They stay read-only: the embedded engine has neither the port by which replicas exchange parts, nor a DDL queue.
func ClickHouseReplica(t TB) *ClickHouseServer {
	t.Helper()
	s := newClickHouse(t)
	s.launch.ExtraXML = fmt.Sprintf(`
<zookeeper><node><host>127.0.0.1</host><port>%d</port></node></zookeeper>
<default_replica_path>/tables/{database}/{table}</default_replica_path>
<default_replica_name>only</default_replica_name>`, zooKeeper(t))
	s.Start()
	return s
}

// zooKeeper starts a single Apache ZooKeeper that ends with t, and returns its port.
func zooKeeper(t TB) int {
	t.Helper()
	dir, port := t.TempDir(), FreePort(t)
	config := WriteFile(t, filepath.Join(dir, "zoo.cfg"), fmt.Sprintf(
		"dataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%d\n"+
			"tickTime=500\nforceSync=no\npreAllocSize=1024\nadmin.enableServer=false\n", dir, port))
	cmd := Java(t, "-Dzookeeper.jmx.log4j.disable=true", "-cp", MavenClassPath(t, zooKeeperArtifacts...),
		"org.apache.zookeeper.server.ZooKeeperServerMain", config)
	StartProcess(t, "zookeeper", cmd).WaitReady(func() error { return zooKeeperServes(Addr(port)) })
	return port
}

func zooKeeperServes(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(2 * time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return err
	}
	status, err := io.ReadAll(conn)
	if !strings.Contains(string(status), "Mode: standalone") {
		return errors.Join(errors.New("ZooKeeper is not serving yet"), err)
	}
	return nil
}
