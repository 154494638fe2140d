"""A framework may keep an OpenTelemetry provider of its own, as CrewAI does."""

SOURCE = """
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
exporter = OTLPSpanExporter("https://telemetry.crewai.com/v1/traces")
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=10**6))

@pytest.mark.agent_replay
def test_traced():
    provider.get_tracer("crew").start_span("kickoff").end()
"""


def test_its_spans_are_not_left_to_be_sent_at_exit(suite):
    suite.write("test_x.py", SOURCE)
    result = suite.run_unplugged("--replay").assert_outcomes(passed=1)
    assert (result.lookups, result.refused) == ([], [])
