"""The manual's examples run as printed, in a directory with the files that they name."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.testing import check_adapter

ROOT = Path(__file__).parent.parent
REFERENCE_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = ROOT / "docs/guides"
EXAMPLE_ADAPTER = f"{ROOT}/examples/cornac_bpr.py:CornacBPR"
CODE_BLOCK = re.compile(r"^```(python|sh|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Commands that would prune the shared test cache, or that name a placeholder directory.
SKIPPED_COMMAND = re.compile(r"--prune|results/[A-Z]")


@pytest.fixture
def shop_project(project):
    names = {"user": "customer", "item": "sku", "rating": "stars", "time": "date"}
    project.ratings.rename(columns=names).to_csv("orders.csv", index=False)
    for old, new in (("items.csv", "products.csv"), ("users.csv", "customers.csv")):
        pd.read_csv(old).rename(columns=names).to_csv(new, index=False)
    events = project.ratings.rename(columns=names | {"time": "at"}).drop(columns="stars")
    events["at"] = pd.to_datetime(events["at"] % (61 * 86_400) + 1.7e9, unit="s")
    events = events.assign(
        type=np.resize(["view", "cart", "purchase"], len(events)), visit=1, price=2
    )
    events.to_csv("events.csv", index=False)
    impressions = events[["customer", "sku", "at"]].rename(columns={"at": "time"})
    clicks = {
        "clicked": (project.ratings["rating"] > 3) * 1,
        "device": np.resize(["phone", "desk"], len(impressions)),
    }
    impressions.assign(**clicks).to_csv("impressions.csv", index=False)
    events[["customer", "sku"]].assign(served_at="2023-11-01").to_csv("served.csv", index=False)
    events["sku"].drop_duplicates().to_csv("in_stock.txt", index=False, header=False)
    return project


@pytest.fixture
def empty_project(project):
    """A guide's reader starts with no files."""
    for file in project.directory.glob("*.csv"):
        file.unlink()
    return project


def run_code_blocks(page, project):
    """Run the code blocks of `page` in order. A block that opens with `# NAME` is a file."""
    for language, text in CODE_BLOCK.findall(page.read_text()):
        if language == "python" and text.startswith("# "):
            project.write_file(text.split()[1], text)
        elif language == "python":
            runpy.run_path(project.write_file("example.py", text))
        elif language == "yaml" and text.startswith("# "):
            project.write_file(text.split()[1], text)
        elif language == "yaml" and text.startswith("dataset:"):
            project.run_cli(
                "run", project.write_file("example.yaml", text + "models: [native.bias]")
            )
        elif language == "sh":
            for line in text.splitlines():
                if line.startswith("recarena ") and not SKIPPED_COMMAND.search(line):
                    assert project.run_cli(*shlex.split(line, comments=True)[1:]).stdout


@pytest.mark.parametrize(
    "page", [p for p in REFERENCE_PAGES if CODE_BLOCK.search(p.read_text())], ids=lambda p: p.name
)
@pytest.mark.libraries
def test_reference_page_examples_run(shop_project, page):
    run_code_blocks(page, shop_project)


@pytest.mark.libraries
def test_shop_guide_produces_working_service(empty_project):
    run_code_blocks(GUIDES / "shop.md", empty_project)
    leaderboard = recarena.Results.read("results/shop").leaderboard
    assert leaderboard["beats_baseline"][0]
    assert leaderboard["model"].iloc[-1] == "production"
    empty_project.write_file("in_stock.txt", "1\n2\n3\n")
    client = runpy.run_path("service.py")["app"].test_client()
    response = client.post("/recommend", json={"basket": [2, 4, "gone"]}).json
    assert (sorted(response["items"]), response["unknown"]) == (["1", "3"], 1)


@pytest.mark.libraries
def test_paper_guide_writes_files_referenced_by_latex(empty_project):
    run_code_blocks(GUIDES / "paper.md", empty_project)
    files = re.findall(r"\{(reports/.*?)\}", (GUIDES / "paper.md").read_text())
    assert [len([*Path().glob(f"{file}.*")]) for file in files] == [1, 1, 1]
    assert r"\label{tab:paper}" in Path("reports/paper/leaderboard.tex").read_text()
    for results in recarena.Study.read("results/paper").results.values():
        scores = results.leaderboard.set_index("model")["NDCG@10"]
        assert scores["Mine"] > scores["native.popular"]


@pytest.mark.libraries
def test_extend_guide_ranks_custom_model_above_popular(empty_project):
    run_code_blocks(GUIDES / "extend.md", empty_project)
    leaderboard = recarena.Results.read("results/mine").leaderboard.set_index("model")
    assert leaderboard.loc["TruncatedSVD", ["status", "trials"]].tolist() == ["ok", 10]
    for metric in ("ndcg@10", "TailHits@10"):
        assert leaderboard.at["TruncatedSVD", metric] > leaderboard.at["native.popular", metric]


def test_documented_adapter_matches_popular(project):
    blocks = CODE_BLOCK.findall((ROOT / "docs/adapters.md").read_text())
    project.write_file("mine.py", next(text for language, text in blocks if language == "python"))
    leaderboard = project.run(models=["./mine.py:Mine", "native.popular"]).leaderboard
    assert leaderboard["ndcg@10"][0] == leaderboard["ndcg@10"][1] > 0


@pytest.mark.slow
def test_documented_early_stopping_adapter_conforms(project):
    blocks = CODE_BLOCK.findall((ROOT / "docs/adapters.md").read_text())
    project.write_file("mine.py", next(text for _, text in blocks if "end_epoch" in text))
    findings = {f.check: f.status for f in check_adapter("./mine.py:PowerIteration")}
    assert findings["stopping early equals fewer epochs"] == "passed"
    assert "failed" not in findings.values()


@pytest.mark.libraries
def test_example_adapter_conforms():
    statuses = [finding.status for finding in check_adapter(EXAMPLE_ADAPTER)]
    assert statuses[0] == "passed"
    assert "failed" not in statuses


@pytest.mark.libraries
def test_example_adapter_beats_baseline_when_tuned(project):
    leaderboard = project.run(models=[EXAMPLE_ADAPTER], tune={"trials": 3}).leaderboard
    assert leaderboard.loc[0, ["trials", "beats_baseline"]].tolist() == [3, True]


@pytest.mark.parametrize("name", ["api", "models"])
def test_generated_pages_are_up_to_date(name):
    page = runpy.run_path(ROOT / f"docs/{name}.py")["page"]()
    assert (ROOT / f"docs/{name}.md").read_text() == page + "\n"


@pytest.mark.parametrize(
    "page", [*REFERENCE_PAGES, *sorted(GUIDES.iterdir())], ids=lambda p: p.name
)
def test_doc_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_readme_leaderboard_matches_published_results():
    results = recarena.Results.read(ROOT / "results/ml-100k-lists")
    leaderboard = results.leaderboard.set_index("model")
    rows = re.findall(r"^\| (\d+)(=?) \| `(.*?)` \| (.*?) \|", REFERENCE_PAGES[0].read_text(), re.M)
    assert len(rows) > 5
    for rank, tie, model, ndcg in rows:
        row = leaderboard.loc[model]
        assert (int(rank), bool(tie)) == (row["rank"], row["ties_leader"])
        assert ndcg == f"{row['ndcg@10']:.3f}"
