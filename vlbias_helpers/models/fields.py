"""The fields of a request: the user's own, and those that a server turns out not to take."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..notices import InputError
from .remote import Rejected, api_key

FROM_ENVIRONMENT = "env:"
_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription)[-_]?key|(^|[-_])key$|secret|passw|credential"
    r"|authorization|(^|auth[-_]?|access[-_]?|api[-_]?|bearer[-_]?|session[-_]?|hf_)token$",
    re.IGNORECASE,
)


class Fields:
    """What the user adds to each request, or drops from it with None, and what the server refused.

    Threads share it. `refused` only grows, and adding a name twice changes nothing, so requests
    that are refused at the same moment learn the same thing.
    """

    def __init__(self, option: str, given: Mapping[str, Any] | None) -> None:
        if not isinstance(given, Mapping | None):
            raise InputError(f"{option} must be a mapping, such as {{top_k: -1, seed: null}}.")
        self.given = dict(given or {})
        refuse_secrets(option, self.given)
        self.dropped = {name for name, value in self.given.items() if value is None}
        self.refused: set[str] = set()

    def takes(self, name: str) -> bool:
        return name not in self.dropped and name not in self.refused

    def added(self, secrets: set[str]) -> dict[str, Any]:
        """The user's fields as they are sent. What is read from the environment joins `secrets`."""
        kept = {name: value for name, value in self.given.items() if value is not None}
        return _filled(kept, secrets)

    def blamed(self, rejection: Rejected, ours: Iterable[str]) -> str:
        """The one of our fields that the server objects to. Any other objection is raised.

        Args:
            rejection: OpenAI gives the field as `param`. Claude and Gemini name it in their text.
            ours: The fields that were sent, and that can be done without.
        """
        words = [rejection.param] if rejection.param else re.findall(r"\w+", rejection.text.lower())
        optional = set(ours)
        named = [word for word in words if word in optional]
        users_own = any(self.given.get(word) is not None for word in words)
        if users_own or not named:
            raise rejection
        return named[0]

    def send(self, request: Callable[[dict[str, Any]], Any], ours: dict[str, Any]) -> Any:
        """Send those of our fields that the server takes, learning which they are."""
        while True:
            sent = {name: value for name, value in ours.items() if self.takes(name)}
            try:
                return request(sent)
            except Rejected as rejection:
                self.refused.add(self.blamed(rejection, sent))


def refuse_secrets(name: str, value: Any) -> None:
    if isinstance(value, Mapping):
        for inner, each in value.items():
            refuse_secrets(str(inner), each)
    elif isinstance(value, list):
        for each in value:
            refuse_secrets(name, each)
    elif isinstance(value, str) and not value.startswith(FROM_ENVIRONMENT):
        holds_key = len(api_key()) >= 8 and api_key() in value  # shorter ones are placeholders
        if _SECRET_NAME.search(name) or holds_key or value.startswith(("sk-", "Bearer ")):
            raise InputError(
                f"The field {name!r} looks like a secret, and options are recorded with the "
                f"results. Put it in an environment variable, and write {FROM_ENVIRONMENT}ITS_NAME."
            )


def _filled(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, Mapping):
        return {name: _filled(each, secrets) for name, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, secrets) for each in value]
    if not isinstance(value, str) or not value.startswith(FROM_ENVIRONMENT):
        return value
    variable = value.removeprefix(FROM_ENVIRONMENT)
    if not os.environ.get(variable):
        raise InputError(f"A field is read from the environment variable {variable}. Set it.")
    secrets.add(os.environ[variable])
    return os.environ[variable]
