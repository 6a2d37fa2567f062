"""Options are saved with the results, so none may hold a secret. One may name its variable."""

import os
import re
from collections.abc import Mapping
from typing import Any

from .notices import InputError

FROM_ENVIRONMENT = "env:"
_SPECIAL_TOKEN = "bos|eos|pad|unk|sep|cls|mask|image|video|start|end|stop|special"
_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription|auth)[-_]?key$|secret(?!ar)|passw|credential"
    rf"|authorization|^(?!.*({_SPECIAL_TOKEN})[-_]?token$).*token$",
    re.IGNORECASE,
)
_MAYBE_SECRET_NAME = re.compile(r"(^|[-_])(key|auth|cookie)$", re.IGNORECASE)  # as is sort_key
_SECRET_TEXT = re.compile(
    r"^(sk-|Bearer )|\b(hf_|gh[pous]_|gsk_|xai-)[A-Za-z0-9]{20}|\bAIza[\w-]{20}"
    r"|https?://[^/\s]*@|https?://\S*[?&](\w*key|\w*token|sig)="
)


def _is_secret(name: str, text: str) -> bool:
    is_long_word = len(text) >= 16 and " " not in text
    return bool(
        _SECRET_NAME.search(name)
        or (is_long_word and _MAYBE_SECRET_NAME.search(name))
        or _SECRET_TEXT.search(text)
    )


def _in_environment() -> list[str]:
    """Shorter ones are placeholders, and a path only says where a secret is."""
    values = (value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name))
    return [value for value in values if len(value) >= 12 and not value.startswith(("/", "~"))]


def refuse_secrets(option: str, value: Any, name: str = "") -> None:
    """Look through an option, and all that it holds. `name` is the key of a value within it."""
    name = name or option
    if isinstance(value, Mapping):
        for inner, each in value.items():
            refuse_secrets(option, each, str(inner))
    elif isinstance(value, list | tuple):
        for each in value:
            refuse_secrets(option, each, name)
    elif isinstance(value, str) and value and not value.startswith(FROM_ENVIRONMENT):
        if name.endswith("_env"):
            is_secret = value not in os.environ and not re.fullmatch("[A-Z_][A-Z0-9_]*", value)
        else:
            is_secret = _is_secret(name, value)
        if is_secret or any(secret in value for secret in _in_environment()):
            raise InputError(
                f"The parameter {option} would be saved with the results, and {name!r} looks like "
                "a secret. Put it in an environment variable. A server's key goes by "
                "`api_key_env: ITS_NAME`, the hub reads HF_TOKEN, and a field or a factory takes "
                f"{FROM_ENVIRONMENT}ITS_NAME."
            )


def from_environment(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise InputError(f"An option names the environment variable {variable}. Set it.")
    return value


def filled(value: Any, secrets: set[str]) -> Any:
    """With each env:NAME replaced by that variable, whose value joins `secrets`."""
    if isinstance(value, dict):
        return {name: filled(each, secrets) for name, each in value.items()}
    if isinstance(value, list):
        return [filled(each, secrets) for each in value]
    if not isinstance(value, str) or not value.startswith(FROM_ENVIRONMENT):
        return value
    secret = from_environment(value.removeprefix(FROM_ENVIRONMENT))
    secrets.add(secret)
    return secret
