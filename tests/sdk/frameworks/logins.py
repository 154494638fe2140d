"""Dummy logins to Google and Azure, and the token services that accept them."""

import itertools
import json

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.provider import Raw

TENANT = "11111111-2222-3333-4444-555555555555"
TOKEN = "opaque7Dummy4Token"  # It has no shape that would give it away.
ENTRA_ID = {
    "AZURE_TENANT_ID": TENANT,
    "AZURE_CLIENT_ID": "66666666-7777-8888-9999-000000000000",
    "AZURE_CLIENT_SECRET": "dummy~Entra8Secret2Vb9Zt5Lw8Rc3",
}


def serve_tokens(provider):
    numbers = itertools.count(1)

    def token(request):
        fields = {"token_type": "Bearer", "expires_in": 3600}
        return Raw(body={"access_token": f"{TOKEN}{next(numbers)}", **fields})

    tenant = f"https://login.microsoftonline.com/{TENANT}"
    provider.routes["/token"] = provider.routes[f"/{TENANT}/oauth2/v2.0/token"] = token
    provider.routes[f"/{TENANT}/v2.0/.well-known/openid-configuration"] = Raw(
        body={
            "issuer": f"{tenant}/v2.0",
            "authorization_endpoint": f"{tenant}/oauth2/v2.0/authorize",
            "token_endpoint": f"{tenant}/oauth2/v2.0/token",
        }
    )


def service_account(folder):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "project-of-the-login",
        "private_key": key.decode(),
        "client_email": "tests@project-of-the-login.iam.gserviceaccount.com",
        "token_uri": "https://oauth2.googleapis.com/token",
    }
    path = folder / "service-account.json"
    path.write_text(json.dumps(account))
    return {"GOOGLE_APPLICATION_CREDENTIALS": path}
