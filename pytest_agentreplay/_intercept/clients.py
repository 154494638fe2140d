"""The module whose import brings in each adapter.

requests and botocore send through urllib3. aiobotocore and the httpx transports that SDKs build
on aiohttp send through aiohttp.
"""

ADAPTERS = {
    "httpx": "httpx",
    "httpx2": "httpx",
    "urllib3": "urllib3",
    "urllib.request": "urllib",
    "aiohttp": "aiohttp",
    "websockets.client": "websockets",
    "websockets.asyncio.client": "websockets",
    "websockets.sync.client": "websockets",
    # These record nothing.
    "google.auth": "cloud",
    "azure.identity": "cloud",
    "azure.identity.aio": "cloud",
    "grpc._channel": "native",
    "grpc.aio._channel": "native",
    "litellm.rust_bridge.runtime": "native",
    "vcr.cassette": "recorders",
    "cassetter._state": "recorders",
}
