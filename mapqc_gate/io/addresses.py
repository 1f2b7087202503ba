"""Which addresses may be fetched."""

import re
from collections.abc import Collection

from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, all_quoted, quoted

# Strict, so that no two parsers could see different hosts in an address that passes.
_HTTPS = re.compile(r"https://((?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63})(:\d{1,5})?(?:[/?#].*)?", re.I | re.ASCII)


def is_address(text: str) -> bool:
    return re.match(r"[a-zA-Z][\w+.-]+://", text) is not None


def public(url: str) -> str:
    """The address without its login or query, either of which may be a secret."""
    return re.sub(r"//[^/]*@", "//", re.split(r"[?#]", url)[0])


def require_allowed(url: str, hosts: Collection[str] | None) -> None:
    """An entry of `hosts` is a name, or `*.` and a domain; with a port, it allows that port alone."""
    match = _HTTPS.fullmatch(url)
    if not match or int((match[2] or ":443")[1:]) > 65535:
        message = f"The address {quoted(public(url))} is not a plain https address."
        raise InvalidInput(codes.ADDRESS_REFUSED(message, "Give an address that starts https:// and holds no login."))
    host = match[1].lower()
    spellings = (host, host + (match[2] or ":443"))
    if hosts is not None and not any(
        spelling == entry or (entry.startswith("*.") and spelling.endswith(entry[1:]))
        for entry in map(str.lower, hosts)
        for spelling in spellings
    ):
        raise InvalidInput(
            codes.ADDRESS_REFUSED(
                f"The data's address leads to {quoted(host)}, a host that the policy does not list.",
                f"Use an allowed host ({all_quoted(hosts)}), or ask the consortium to add this one to `allowed_hosts`.",
            )
        )
