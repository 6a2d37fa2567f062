"""The fields of a request: the user's own, and those that a server turns out not to take."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..credentials import filled
from ..notices import InputError
from .remote import Rejected


class Fields:
    """What the user adds to each request, or drops from it with None, and what the server refused.

    Threads share it. `refused` only grows, and adding a name twice changes nothing, so requests
    that are refused at the same moment learn the same thing.
    """

    def __init__(self, option: str, given: Mapping[str, Any] | None) -> None:
        if not isinstance(given, Mapping | None):
            raise InputError(f"{option} must be a mapping, such as {{top_k: -1, seed: null}}.")
        self.given = dict(given or {})
        if "api_key" in self.given:
            raise InputError(
                f"{option} would put api_key in the request's body. Name the key's variable in "
                "the option api_key_env instead."
            )
        self.dropped = {name for name, value in self.given.items() if value is None}
        self.refused: set[str] = set()

    def takes(self, name: str) -> bool:
        return name not in self.dropped and name not in self.refused

    def added(self, secrets: set[str]) -> dict[str, Any]:
        """The user's fields as they are sent. What is read from the environment joins `secrets`."""
        kept = {name: value for name, value in self.given.items() if value is not None}
        return filled(kept, secrets)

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
