//go:build !quick

package e2e

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	metricsservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	rpc "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// compressors are the stream encodings of the OpenTelemetry Collector's exporters, by their name on HTTP.
var compressors = map[string]func(io.Writer) io.WriteCloser{
	"gzip":            func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"zlib":            func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"deflate":         func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"lz4":             func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
	"snappy":          func(w io.Writer) io.WriteCloser { return snappy.NewBufferedWriter(w) },
	"x-snappy-framed": func(w io.Writer) io.WriteCloser { return snappy.NewBufferedWriter(w) },
	"zstd": func(w io.Writer) io.WriteCloser {
		encoder, _ := zstd.NewWriter(w) // It fails only on a bad option.
		return encoder
	},
}

func compress(t *testing.T, name string, data []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w := compressors[name](&out)
	_, err := w.Write(data)
	noError(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

// grpcCompressor lets a gRPC client send in one of compressors.
type grpcCompressor string

func (g grpcCompressor) Name() string { return string(g) }

func (g grpcCompressor) Compress(w io.Writer) (io.WriteCloser, error) {
	return compressors[string(g)](w), nil
}

func (grpcCompressor) Decompress(io.Reader) (io.Reader, error) { return nil, errors.ErrUnsupported }

func init() {
	encoding.RegisterCompressor(grpcCompressor("snappy"))
	encoding.RegisterCompressor(grpcCompressor("zstd"))
}

func (c *tenant) dialGRPC() (context.Context, *grpc.ClientConn) {
	c.t.Helper()
	conn, err := grpc.NewClient(c.grpcAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	return metadata.AppendToOutgoingContext(c.t.Context(), "authorization", c.authorization), conn
}

func (c *tenant) exportGRPC(e export, options ...grpc.CallOption) (*traceservice.ExportTraceServiceResponse, error) {
	c.t.Helper()
	ctx, conn := c.dialGRPC()
	return traceservice.NewTraceServiceClient(conn).
		Export(ctx, &traceservice.ExportTraceServiceRequest{ResourceSpans: e.message().ResourceSpans}, options...)
}

func wantCode(t *testing.T, err error, code codes.Code, phrases ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want the code %v", err, code)
	}
	wantPhrases(t, status.Convert(err).Message(), phrases...)
}

// jsonExport is an OTLP request in JSON, whose spans start at noon. Each is an id and a name.
func jsonExport(spans ...[2]string) obj {
	var list []obj
	for _, s := range spans {
		list = append(list, obj{
			"traceId":           traceID(1),
			"spanId":            s[0],
			"name":              s[1],
			"startTimeUnixNano": strconv.FormatInt(noon.UnixNano(), 10),
			"endTimeUnixNano":   noon.Add(time.Second).UnixNano(),
			"attributes":        []obj{{"key": "session.id", "value": obj{"stringValue": "séance"}}},
		})
	}
	return obj{"resourceSpans": []obj{{"scopeSpans": []obj{{"spans": list}}}}}
}

func TestEveryEncodingOfTheCollector(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		var want []string
		next := func(name string) export {
			want = append(want, name+"|crème brûlée")
			return export{
				spans: []span{{
					trace:      traceID(1),
					id:         spanID(len(want)),
					name:       name,
					attributes: obj{"langfuse.observation.input": "crème brûlée"},
				}},
			}
		}
		post := func(name string, body []byte) {
			c.do(http.MethodPost, tracesPath, body, "Content-Type", protobufType, "Content-Encoding", name).
				expect(http.StatusOK)
		}
		for name := range compressors {
			post(name, compress(t, name, next("http "+name).protobuf()))
			c.do(http.MethodPost, tracesPath, []byte("not compressed at all"),
				"Content-Type", protobufType, "Content-Encoding", name).
				expect(http.StatusBadRequest, "decompress")
		}
		post("snappy", snappy.Encode(nil, next("http snappy block").protobuf()))
		for _, name := range []string{"identity", "gzip", "snappy", "zstd"} {
			_, err := c.exportGRPC(next("grpc "+name), grpc.UseCompressor(name))
			noError(t, err)
		}
		c.postExport(export{}, "Content-Encoding", "br").expect(http.StatusUnsupportedMediaType, "gzip")
		c.awaitRows("SELECT name, input FROM events_full WHERE $mine", want...)
	})
}

func TestOTLPRepliesInJSON(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		post := func(status int, body any) (reply struct {
			Message        string
			PartialSuccess *struct {
				RejectedSpans any
				ErrorMessage  string
			}
		}) {
			got := c.do(http.MethodPost, tracesPath, body).expect(status)
			wantPhrases(t, got.header.Get("Content-Type"), "application/json")
			got.decode(&reply)
			return reply
		}
		if reply := post(http.StatusOK, jsonExport([2]string{spanID(1), "whole"})); reply.PartialSuccess != nil {
			t.Errorf("a good request got %+v", reply.PartialSuccess)
		}
		mixed := jsonExport(
			[2]string{"", "no id"},
			[2]string{spanID(2), "beside bad ones"},
			[2]string{"", "no id either"},
		)
		partial := post(http.StatusOK, mixed).PartialSuccess
		if partial == nil || (partial.RejectedSpans != "2" && partial.RejectedSpans != 2.0) ||
			partial.ErrorMessage == "" {
			t.Errorf("partialSuccess is %+v, want two spans and a reason", partial)
		}
		wantPhrases(t, post(http.StatusBadRequest, jsonExport([2]string{"", "no id"})).Message, "span")
		wantPhrases(t, post(http.StatusBadRequest, []byte(`{"resourceSpans": [`)).Message, "JSON")
		c.do(http.MethodPost, tracesPath, []byte("hello"), "Content-Type", "text/plain").
			expect(http.StatusBadRequest, protobufType)
		c.settle(t)
		c.wantRows("SELECT span_id, name, session_id, end_time FROM events_full WHERE $mine",
			spanID(1)+"|whole|séance|"+micros(time.Second), spanID(2)+"|beside bad ones|séance|"+micros(time.Second))
	})
}

func TestOTLPRepliesInProtobuf(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		decode := func(got answer, into proto.Message) {
			wantPhrases(t, got.header.Get("Content-Type"), protobufType)
			noError(t, proto.Unmarshal(got.body, into))
		}
		bad := span{id: spanID(9), name: "no trace"}
		var overHTTP traceservice.ExportTraceServiceResponse
		withBad := export{spans: []span{bad, {trace: traceID(1), id: spanID(1), name: "http"}}}
		decode(c.postExport(withBad).expect(http.StatusOK), &overHTTP)
		overGRPC, err := c.exportGRPC(export{spans: []span{bad, {trace: traceID(1), id: spanID(2), name: "grpc"}}})
		noError(t, err)
		partials := []*traceservice.ExportTracePartialSuccess{overHTTP.PartialSuccess, overGRPC.PartialSuccess}
		for _, partial := range partials {
			if partial.GetRejectedSpans() != 1 {
				t.Errorf("partial_success is %v, want one span", partial)
			}
			wantPhrases(t, partial.GetErrorMessage(), "trace")
		}

		var refusal rpc.Status
		decode(c.postExport(export{spans: []span{bad}}).expect(http.StatusBadRequest), &refusal)
		wantCode(t, status.ErrorProto(&refusal), codes.InvalidArgument, "trace")
		_, err = c.exportGRPC(export{spans: []span{bad}})
		wantCode(t, err, codes.InvalidArgument, "trace")
		c.postExport(export{}).expect(http.StatusOK)
		c.settle(t)
		c.wantRows("SELECT name FROM events_full WHERE $mine", "http", "grpc")
	})
}

func TestMetricsAreAcceptedAndDiscarded(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		const path = "/api/public/otel/v1/metrics"
		request := &metricsservice.ExportMetricsServiceRequest{ResourceMetrics: []*metrics.ResourceMetrics{{
			ScopeMetrics: []*metrics.ScopeMetrics{{Metrics: []*metrics.Metric{{Name: "loaves"}}}},
		}}}
		body, err := proto.Marshal(request)
		noError(t, err)
		reply := c.do(http.MethodPost, path, body, "Content-Type", protobufType).expect(http.StatusOK)
		noError(t, proto.Unmarshal(reply.body, &metricsservice.ExportMetricsServiceResponse{}))
		c.do(http.MethodPost, path, obj{"resourceMetrics": []obj{}}).expect(http.StatusOK, "{}")
		c.authorized("").do(http.MethodPost, path, obj{}).expect(http.StatusUnauthorized)
		ctx, conn := c.dialGRPC()
		_, err = metricsservice.NewMetricsServiceClient(conn).Export(ctx, request)
		noError(t, err)
		c.settle(t)
		c.wantRows("SELECT name FROM events_full WHERE $mine")
	})
}
