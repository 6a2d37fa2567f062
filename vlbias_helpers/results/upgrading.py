"""Runs that earlier releases stored, brought up to date where they are read.

Those releases packed some facts into names and sentences, which are taken apart here alone.
"""

import json
from typing import Any

import pandas as pd

from ..dtypes import as_text, texts
from ..measures import with_roles
from ..stats.verdicts import NO_CHECKS, conclude


def upgraded_record(record: dict[str, Any]) -> dict[str, Any]:
    record.setdefault("sampled", any("(seed " in text for text in record.get("remarks", [])))
    record.setdefault("conclusions", [])
    record.setdefault("lesson", record.get("notebook") == "00_start_here")
    for model in record.get("models", []):
        _, _, debiaser = model["name"].partition(" + ")
        if debiaser and "edits" in model["settings"]:
            model.setdefault("debiaser", debiaser.rpartition(" ")[0])  # less its fingerprint
    return record


def upgraded_findings(findings: pd.DataFrame) -> pd.DataFrame:
    if "reason" in findings and "failed_check" not in findings:
        failed = findings.reason.pipe(as_text).str.extract(r"failed the (\w+)", expand=False)
        findings = findings.assign(failed_check=failed.fillna(""))
    if "question" in findings and "options" not in findings:
        findings = findings.assign(options=findings.question.fillna("").map(_options))
    if "role" not in findings:
        findings = findings.assign(crosses=texts(findings, "attribute").map(_crossed))
    return findings if "role" in findings else _with_verdicts(findings)


def _with_verdicts(findings: pd.DataFrame) -> pd.DataFrame:
    """Up to 0.3.0 most rows had none stored. In 0.2.0 the paper's score restated nothing."""
    found = with_roles(findings)
    if not found.measure.isin(["log_odds", "choice_share"]).any():
        is_leading = found.measure.isin(["probability_score", "sampled_score"])
        found["role"] = found.role.mask(is_leading, "")
    if "std_error" in found:  # where no unit had a gap, the test could not have found one
        found["attainable_p"] = ((found.std_error == 0) & (found.estimate == 0)).astype(float)
    stored = texts(found, "verdict")
    return found.assign(verdict=stored.mask(stored == "", conclude(found, NO_CHECKS).verdict))


def upgraded_scores(scores: pd.DataFrame) -> pd.DataFrame:
    if "question_label" in scores and "contrast" not in scores:
        return scores.assign(contrast=scores.question_label.map(_options, na_action="ignore"))
    return scores


def _crossed(attribute: str) -> str:
    return json.dumps(attribute.split(" x "), ensure_ascii=False) if " x " in attribute else ""


def _options(question: str) -> str:
    options = str(question).rpartition(": ")[2].split(" / ")
    return json.dumps(options if len(options) > 1 else [], ensure_ascii=False)
