"""Receives OTLP over HTTP and over gRPC, and keeps the spans."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc


@dataclass(frozen=True)
class Span:
    service: str
    name: str
    kind: int
    trace: str
    id: str
    parent: str
    linked_traces: list
    attributes: dict
    is_error: bool
    size: int


def _plain(pairs):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in pairs}


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []
        export = self.Export

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if self.path == "/v1/traces":
                    export(trace_service_pb2.ExportTraceServiceRequest.FromString(body), None)
                self.send_response(200 if self.path == "/v1/traces" else 404)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._grpc = grpc.server(ThreadPoolExecutor(1))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, self._grpc)
        grpc_port = self._grpc.add_insecure_port("127.0.0.1:0")
        self._ports = {"http/protobuf": self._http.server_port, "grpc": grpc_port}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.05]).start()
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._grpc.stop(0).wait()
        self._http.shutdown()
        self._http.server_close()

    def variables(self, protocol="http/protobuf"):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._ports[protocol]}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }

    def Export(self, request, context):  # noqa: N802
        for group in request.resource_spans:
            service = _plain(group.resource.attributes)["service.name"]
            self.spans += [
                Span(
                    service,
                    span.name,
                    span.kind,
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    [link.trace_id.hex() for link in span.links],
                    _plain(span.attributes),
                    is_error=span.status.code == span.status.STATUS_CODE_ERROR,
                    size=span.ByteSize(),
                )
                for scope in group.scope_spans
                for span in scope.spans
            ]
        return trace_service_pb2.ExportTraceServiceResponse()

    def named(self, ending):
        return [span for span in list(self.spans) if span.name.endswith(ending)]

    def orphans(self):
        spans = list(self.spans)
        known = {(span.trace, span.id) for span in spans}
        return [span for span in spans if span.parent and (span.trace, span.parent) not in known]

    def traces(self):
        found = defaultdict(list)
        for span in list(self.spans):
            found[span.trace].append(span)
        return found
