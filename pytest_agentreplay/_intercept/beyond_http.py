"""The modules whose import brings in a patch that is not an HTTP adapter."""

PATCHES: dict[str, str] = {
    "google.auth": "cloud",
    "azure.identity": "cloud",
    "azure.identity.aio": "cloud",
    "grpc._channel": "native",
    "grpc.aio._channel": "native",
    "litellm.rust_bridge.runtime": "native",
}
