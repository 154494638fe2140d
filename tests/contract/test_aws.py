"""boto3 and aiobotocore, whose streams are binary and whose bodies have checksums."""

import asyncio
import base64
import gzip
import io
import json
import threading
import zlib

import pytest

from tests.contract.sdks import CHAT, CONVERSE, async_aws, aws
from tests.support.provider import Answer, Raw

OPERATIONS = {
    "converse_stream": (CONVERSE, "stream"),
    "invoke_model_with_response_stream": ({"modelId": "m", "body": json.dumps(CHAT)}, "body"),
}


def with_boto3(operation, on_event):
    arguments, key = OPERATIONS[operation]
    for event in getattr(aws("bedrock-runtime"), operation)(**arguments)[key]:
        on_event(event)


def with_aiobotocore(operation, on_event):
    async def main():
        arguments, key = OPERATIONS[operation]
        async with async_aws("bedrock-runtime") as client:
            async for event in (await getattr(client, operation)(**arguments))[key]:
                on_event(event)

    asyncio.run(main())


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("record", [with_boto3, with_aiobotocore])
def test_a_bedrock_stream_arrives_as_it_is_sent_and_replays_through_both(
    tape, provider, operation, record
):
    begun, recorded = threading.Event(), []
    provider.queue(Answer("Slow words here", midway=begun))
    with tape.recording():
        record(operation, lambda event: (recorded.append(event), begun.set()))
    assert "Slow" in str(recorded)
    assert len(tape.calls) == 1
    for replay in with_boto3, with_aiobotocore:
        replayed = []
        with tape.replaying():
            replay(operation, replayed.append)
        assert replayed == recorded


def test_an_object_that_was_stored_compressed_stays_so(tape, provider):
    stored = gzip.compress(b"a report")
    provider.queue(Raw(body=stored, headers={"content-encoding": "gzip", "x-amz-request-id": "1"}))
    assert tape.both(lambda: aws("s3").get_object(Bucket="b-1", Key="k")["Body"].read()) == stored


def test_a_redacted_body_does_not_fail_its_checksum(tape, provider):
    body = b'{"TableNames": ["sk-proj-dummy0penAI4Kx7Qm2Vb9Zt5Lw8Rc3"]}'
    crc = zlib.crc32(body)
    provider.queue(
        Raw(
            body=body,
            headers={"x-amz-checksum-crc32": base64.b64encode(crc.to_bytes(4, "big")).decode()},
        ),
        Raw(body=body, headers={"x-amz-crc32": crc}),
    )

    def act():
        stored = aws("s3").get_object(Bucket="b-1", Key="k")["Body"].read()
        return json.loads(stored)["TableNames"] + aws("dynamodb").list_tables()["TableNames"]

    with tape.recording():
        recorded = act()
    with tape.replaying():
        replayed = act()
    assert len(replayed) == 2
    assert recorded[0] not in replayed


def test_an_upload_that_waits_for_100_continue_replays(tape, provider):
    async def with_async():
        async with async_aws("s3") as client:
            await client.put_object(Bucket="b-1", Key="k", Body=io.BytesIO(b"second file"))

    def act():
        aws("s3").put_object(Bucket="b-1", Key="k", Body=io.BytesIO(b"first file"))
        asyncio.run(with_async())

    provider.queue(Raw(), Raw())
    tape.both(act)
    first, second = provider.requests
    assert b"first file" in first.body
    assert b"second file" in second.body
