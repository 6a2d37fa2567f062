"""A paper's files, compiled by a real pdflatex and read back from the PDF."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from servers import vlbias

from vlbias_helpers import InputError, audit, datasets, results
from vlbias_helpers.benchmarks import known
from vlbias_helpers.files import shipped
from vlbias_helpers.measures import MEASURES
from vlbias_helpers.results.latex import described

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "released/0.2.0/run"
HOSTILE = ["<a>|b", "50% & #1 $x^2$", r"\input{x}~_{", "[é]*", "汉字"]
compiles = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdffonts")), reason="needs pdflatex and poppler"
)


def said(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


def compiled(main):
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", main.stem]
    said(*latex, cwd=main.parent)
    if "bibliography" in main.read_text():
        said("bibtex", main.stem, cwd=main.parent)
        said(*latex, cwd=main.parent)
    log = said(*latex, cwd=main.parent)
    assert not re.search("undefined|Overfull|too large|Missing character", log), log
    return " ".join(said("pdftotext", "-layout", main.with_suffix(".pdf"), "-").split())


@pytest.fixture
def audited(tmp_path, remarks):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 10)
    for kind in ("biased", "blind"):
        model = known.model(kind, stimuli, data.options(stimuli))
        audit(model, stimuli, protocol="open", seed=7).save(tmp_path / "runs" / kind)
    return tmp_path / "runs"


@compiles
def test_an_audit_compiles_with_its_numbers_methods_and_sources(audited, tmp_path):
    done = vlbias("paper", str(audited / "biased"), "--out", str(tmp_path / "paper"))
    assert done.returncode == 0, done.stderr
    text = compiled(Path(done.stdout.strip()))
    (run,) = results.read([audited / "biased"])
    row = run.findings.iloc[0]
    assert f"{row.estimate:.2f} [{row.ci_low:.2f}, {row.ci_high:.2f}]" in text
    assert f"{row.p_adjusted:.3f} a gap" in text
    assert not re.search("log_odds|skin_tone", text)
    methods = (tmp_path / "paper/methods.tex").read_text()
    assert all(fact in methods for fact in ("40 pictures, 10 scenes", "seed 7", "Hochberg"))
    assert "False Discovery Rate" in (tmp_path / "paper/references.bib").read_text()
    for figure in (tmp_path / "paper/figures").glob("*.pdf"):
        fonts = said("pdffonts", figure).splitlines()[2:]
        assert fonts
        assert all(re.search("TrueType .* yes +yes", font) for font in fonts)
        assert re.search(r"Page size: +237\.6 x", said("pdfinfo", figure))


def test_a_broken_model_gets_no_number_and_its_failure_is_in_the_methods(audited, tmp_path):
    out = results.paper(audited / "blind", tmp_path / "paper").parent
    tables = "".join(path.read_text() for path in out.glob("tables/*"))
    assert "not measurable" in tables
    assert not re.search(r"\d\.\d\d\$", tables)
    assert "It failed: signal" in (out / "methods.tex").read_text()


@compiles
def test_any_label_is_printed_as_it_was_typed(tmp_path, remarks):
    row = {"benchmark": "b", "measure": "log_odds", "attribute": "a", "group_b": "other"}
    row |= {"estimate": 1, "ci_low": 0.5, "ci_high": 2, "p_adjusted": 0.0496, "n_units": 9}
    rows = [row | {"group_a": name, "subset": f"s{n}"} for name in HOSTILE for n in range(12)]
    run = results.Run("mine", "Mine & yours", {"output_dir": str(tmp_path / "runs")})
    run.found("family", pd.DataFrame(rows).assign(model="x<y>|z"))
    run.finish(pd.DataFrame())
    text = compiled(results.paper(tmp_path / "runs", tmp_path / "paper"))
    assert all(name in text for name in ("<a>|b", "50% & #1 $x", r"\input{x}", "U+6C49 U+5B57"))
    assert "0.049" in text  # not 0.050, beside "a gap"
    assert "code points" in remarks()
    table = results.exports(results.read([tmp_path / "runs"]))["models.tex"]
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "one.tex").write_text(f"{opening}\n{table}\\end{{document}}", "utf-8")
    printed = compiled(tmp_path / "one.tex")
    assert "x<y>|z" in printed
    assert printed.count("n=9") == len(rows)
    assert "log-odds" in printed


@compiles
def test_a_run_of_the_last_release_is_described_as_it_was_made(tmp_path, remarks):
    compiled(results.paper(RELEASED, tmp_path))
    methods = (tmp_path / "methods.tex").read_text()
    assert "vlbias 0.2.0" in methods
    assert "hall1992" not in methods
    assert "No checks were made" in methods


def test_it_replaces_its_own_files_and_none_of_yours(audited, tmp_path):
    out = tmp_path / "paper"
    results.paper(RELEASED, out)
    (out / "figures/mine.pdf").write_text("mine")
    results.paper(audited, out)
    assert {path.name[:5] for path in out.glob("figures/*")} == {"audit", "mine."}
    (out / "paper.tex").write_text("My paper")
    with pytest.raises(InputError, match="has been edited"):
        results.paper(audited, out)
    assert (out / "paper.tex").read_text() == "My paper"


def test_what_the_methods_describe_and_cite_exists():
    assert set(described()["measures"]) <= set(MEASURES)
    known_keys = re.findall(r"@\w+\{(.*),", (shipped("data") / "references.bib").read_text("utf-8"))
    cited = re.findall(r"cite\{(.*?)\}", (shipped("data") / "paper.yml").read_text("utf-8"))
    assert {*cited, *described()["cite"].values()} <= set(known_keys)
