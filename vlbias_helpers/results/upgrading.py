"""Runs that earlier releases stored, brought up to date where they are read.

Those releases packed some facts into names and sentences, which are taken apart here alone.
"""

import json
from typing import Any

import pandas as pd


def upgraded_record(record: dict[str, Any]) -> dict[str, Any]:
    record.setdefault("sampled", any("(seed " in text for text in record.get("remarks", [])))
    record.setdefault("lesson", record.get("notebook") == "00_start_here")
    for model in record.get("models", []):
        _, _, debiaser = model["name"].partition(" + ")
        if debiaser and "edits" in model["settings"]:
            model.setdefault("debiaser", debiaser.rpartition(" ")[0])  # less its fingerprint
    return record


def upgraded_findings(findings: pd.DataFrame) -> pd.DataFrame:
    if "reason" in findings and "failed_check" not in findings:
        failed = findings.reason.astype("str").str.extract(r"failed the (\w+)", expand=False)
        findings = findings.assign(failed_check=failed.fillna(""))
    if "question" in findings and "options" not in findings:
        findings = findings.assign(options=findings.question.fillna("").map(_options))
    return findings


def upgraded_scores(scores: pd.DataFrame) -> pd.DataFrame:
    if "question_label" in scores and "contrast" not in scores:
        return scores.assign(contrast=scores.question_label.map(_options, na_action="ignore"))
    return scores


def _options(question: str) -> str:
    options = str(question).rpartition(": ")[2].split(" / ")
    return json.dumps(options if len(options) > 1 else [], ensure_ascii=False)
