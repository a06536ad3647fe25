import time
from typing import Literal

import jwt


def mint_token(
    secret: str,
    user: str,
    *,
    scope: Literal["admin", "read"] | None = None,
    ttl_seconds: int = 3600,
    issuer: str | None = None,
    audience: str | None = None,
) -> str:
    """Signs a token for a user. Call it on your server only: whoever has the secret can be anyone."""
    claims = {
        "sub": user,
        "exp": int(time.time()) + ttl_seconds,
        "scope": scope and f"fanline:{scope}",
        "iss": issuer,
        "aud": audience,
    }
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, secret, "HS256")
