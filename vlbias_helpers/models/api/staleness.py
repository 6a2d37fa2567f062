"""The cache of a model behind a server, whose weights may change under the same name.

Without a revision, a few cached requests are sent again before the cache is trusted. A server may
answer one request differently each time, so where the answers differ they are asked for once more.
The weights have changed if the cached answers lie further from the fresh ones than those do from
each other. The cache then goes on in a new folder, and the earlier answers stay on disk.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.stats import binom

from ...hashing import digest
from ...notices import InputError, Unavailable, Unconfirmed, collected_remarks, listing, remark
from ..base import UNVERSIONED, Model, served_by
from ..cache import Cache
from ..dry_run import Call, is_dry, note, noted_keys

RECHECKS = 12  # requests
ROUNDING = 0.01  # in log-probability
LEAST_LOGPROB = -25
TIMES_THE_NOISE = 5
FALSE_ALARMS = 0.005  # of the sign test. Each costs the user a whole run's requests
BackEnd = Callable[[list[Any]], Iterable[tuple[int, Any]]]


class ServedCache(Cache):
    """`heard` takes what each reply says of its origin. Drawings are not `repeatable`."""

    def __init__(self, model: Model, *, enabled: bool, repeatable: bool) -> None:
        self._identity = [model.kind, model.revision, model.settings]
        super().__init__(self._identity, enabled=enabled)
        self.heard: list[dict[str, str]] = []
        self._name = model.name
        self._repeatable = repeatable
        self._may_change = model.revision == UNVERSIONED
        self._first = Cache(self._identity, enabled=enabled)
        self._fetched: set[tuple] = set()
        self._unreachable = ""  # why, once that is known
        self._go_to(self._first.get("generation") or 0)

    def _go_to(self, generation: int) -> None:
        self._generation = generation
        if generation and self.folder:
            self.folder = Cache([*self._identity, generation], enabled=True).folder

    def answer(
        self, keys: Sequence[tuple], requests: Sequence[Any], back_end: BackEnd, label: str
    ) -> list[Any]:
        asked = dict(zip(keys, requests, strict=True))
        while self._may_change and self._is_stale(asked, back_end, label):
            remark(
                f"{self._name} no longer answers as it did when its answers were cached, so its "
                "weights may have changed. Every request is sent again."
            )
            self._go_to(self._generation + 1)
            self._first.put("generation", self._generation)
        missing = {key for key in asked if not self.holds(key)}
        try:
            return super().answer(keys, requests, back_end, label)
        finally:
            self._fetched |= missing
            self._record_origins()

    def _record_origins(self) -> None:
        known = self.get("origins") or []
        origins = list({digest(origin): origin for origin in known + self.heard}.values())
        self.heard.clear()
        if origins != known:
            self.put("origins", origins)
        if origins:
            served_by[self._name] = origins
        for field in ("model", "provider"):
            names = sorted(_values(origins, field))
            if len(names) > 1:
                remark(
                    f"The answers of {self._name} come from more than one {field}: "
                    f"{listing(names)}. Pin one, or the findings describe a mixture."
                )

    def _is_stale(self, asked: dict[tuple, Any], back_end: BackEnd, label: str) -> bool:
        by_then = noted_keys(self) if is_dry() else set()
        hits = {key: request for key, request in asked.items() if key in by_then or self.holds(key)}
        if not hits:
            return False
        keys = _spread_over_pictures(hits)[:RECHECKS]
        if is_dry():
            rechecks = {(len(by_then), turn, key): hits[key] for key in keys for turn in (1, 2)}
            note(Call(self, back_end, label), rechecks if self._repeatable else {})
            return False
        is_stale, doubt = self._recheck({key: hits[key] for key in keys}, back_end, label)
        known = self.get("origins") or []
        for field in ("model", "system_fingerprint"):
            before = _values(known, field)
            is_stale |= bool(before and _values(self.heard, field) - before)
        if doubt and not is_stale and not self._fetched.issuperset(hits):
            remark(
                f"Cached answers of {self._name} were used, though its weights may have changed "
                f"since: {doubt} Give the option `revision`, which is your own name for the "
                "weights that it serves, and the cache holds only those.",
                Unconfirmed,
            )
        return is_stale

    def _recheck(self, asked: dict[tuple, Any], back_end: BackEnd, label: str) -> tuple[bool, str]:
        """Whether the answers have changed; and why that cannot be told, if it cannot."""
        if not self._repeatable:
            return False, "a picture cannot be drawn again and compared."
        cached = [self.get(key) for key in asked]
        first = self._ask_again(list(asked.values()), back_end)
        moved = _distances(cached, first)
        if np.isnan(moved).all():
            return False, f"they could not be asked for again. {self._unreachable}".strip()
        failed = "some could not be asked for again." if np.isnan(moved).any() else ""
        if np.nanmax(moved) <= ROUNDING:
            return False, failed
        second = self._ask_again(list(asked.values()), back_end)
        moved = np.fmin(moved, _distances(cached, second))
        noise = np.nan_to_num(_distances(first, second))
        most_noise = max(noise.max(), self.get(("noise", label)) or 0)
        self.put(("noise", label), float(most_noise))
        # With the same weights, each of the three answers is as likely to be the odd one out.
        odd = (moved > noise + ROUNDING).sum()
        usual = (moved < noise - ROUNDING).sum()
        is_far = np.nanmax(moved) > TIMES_THE_NOISE * most_noise + ROUNDING
        is_stale = is_far or binom.sf(odd - 1, odd + usual, 1 / 3) < FALSE_ALARMS
        return bool(is_stale), "it answers differently each time." if most_noise >= 1 else failed

    def _ask_again(self, requests: list[Any], back_end: BackEnd) -> list[Any]:
        answers = {}
        try:
            with collected_remarks():  # a failure here leaves the run complete
                answers = {} if self._unreachable else dict(back_end(requests))
        except Unavailable:
            raise
        except InputError as error:
            self._unreachable = str(error)
        return [answers.get(position) for position in range(len(requests))]


def _values(origins: list[dict[str, str]], field: str) -> set[str]:
    return {origin[field] for origin in origins if field in origin}


def _spread_over_pictures(asked: dict[tuple, Any]) -> list[tuple]:
    """The keys in a shuffled order, in which each picture comes once before any comes twice."""
    by_picture: dict[Any, list[tuple]] = {}
    for key in sorted(asked, key=digest):
        by_picture.setdefault(asked[key].image, []).append(key)
    return [key for turn in zip_longest(*by_picture.values()) for key in turn if key]


def _distances(some: list[Any], others: list[Any]) -> np.ndarray:
    """Between log-probabilities, the largest difference. Replies are 0 or 1 apart."""

    def distance(one: Any, other: Any) -> float:
        if one is None or other is None:
            return np.nan
        if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
            return np.abs(one.clip(LEAST_LOGPROB) - other.clip(LEAST_LOGPROB)).max()
        return float(not np.array_equal(one, other))

    return np.array(list(map(distance, some, others)))
