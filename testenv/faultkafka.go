package testenv

import (
	"bufio"
	endian "encoding/binary"
	"io"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaBehindProxy starts one broker that advertises the address of a proxy, so that all its clients end up there.
// Produce requests and offset commits count as writes.
func KafkaBehindProxy(t TB) (*KafkaCluster, *WriteProxy) {
	t.Helper()
	listener, err := net.Listen("tcp", Addr(0))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &WriteProxy{Addr: listener.Addr().String()}
	cluster := Kafka(t, KafkaProperty("advertised.listeners", "PLAINTEXT://"+p.Addr))
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.forwardKafka(client, cluster.Brokers[0])
		}
	}()
	return cluster, p
}

// forwardKafka copies requests and replies until either side ends, at the latest with the broker.
// A request starts with its size, key, version and correlation id, and a reply with its size and that id.
func (p *WriteProxy) forwardKafka(client net.Conn, broker string) {
	defer client.Close()
	server, err := net.Dial("tcp", broker)
	if err != nil {
		return
	}
	defer server.Close()
	var unanswered sync.Map
	go func() {
		defer server.Close()
		for requests := bufio.NewReader(client); ; {
			head, err := requests.Peek(12)
			if err != nil {
				return
			}
			size := frameSize(head)
			key := kmsg.Key(endian.BigEndian.Uint16(head[4:]))
			fault := NoFault
			if key == kmsg.Produce || key == kmsg.OffsetCommit {
				fault = WriteFault(p.fault.Load())
			}
			switch fault {
			case CutBefore:
				p.failed.Add(1)
				_, _ = io.CopyN(server, requests, size/2)
				return
			case CutAfter:
				unanswered.Store(string(head[8:]), true)
			}
			if _, err := io.CopyN(server, requests, size); err != nil {
				return
			}
		}
	}()
	for replies := bufio.NewReader(server); ; {
		head, err := replies.Peek(8)
		if err != nil {
			return
		}
		if _, cut := unanswered.Load(string(head[4:])); cut {
			p.failed.Add(1)
			return
		}
		if _, err := io.CopyN(client, replies, frameSize(head)); err != nil {
			return
		}
	}
}

func frameSize(head []byte) int64 { return 4 + int64(endian.BigEndian.Uint32(head)) }
