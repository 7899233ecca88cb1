"""The `evaluate`, `compare` and `runs` commands."""

from tests.support.experiments import install_stub_algorithms, write_rating_file


def test_run_can_be_listed_repeated_exported_and_deleted(classroom, run_json, run, tmp_path):
    first = run_json("evaluate -a popular,cosine:neighbours=1 -a baseline --folds 2 --sort rmse")
    assert first["results"][-1]["algorithm"] == "popular"
    assert first["results"][-1]["rmse"] is None
    assert [row["id"] for row in run_json("runs")] == [first["id"]]
    output = run("runs repeat").out
    assert "the same figures" in output
    assert "(generated)" in output
    assert max(map(len, output.splitlines())) <= 80
    assert run(f"runs export {first['id']} --format csv").out.startswith("label,algorithm,ndcg,rmse")
    assert run("runs export last out.md").status == 0
    assert "| baseline |" in (tmp_path / "out.md").read_text()
    assert run(f"runs delete {first['id']} --yes").status == 0
    assert "There is no run" in run(f"runs show {first['id']}").err


def test_evaluate_scores_custom_train_and_test_files(classroom, run_json, tmp_path):
    rows = [
        (1, 1, 4),
        (1, 2, 3),
        (1, 3, 4),
        (2, 1, 5),
        (2, 2, 2),
        (3, 2, 3.5),
        (3, 3, 4),
        (4, 1, 5),
        (4, 3, 3),
    ]
    write_rating_file(tmp_path / "train.csv", rows)
    write_rating_file(tmp_path / "test.csv", [(2, 3, 4)])
    (result,) = run_json("evaluate --train train.csv --test test.csv --algorithm slope-one")["results"]
    assert (result["algorithm"], result["rmse"], result["ndcg"] > 0) == ("slope-one", 4 - 3.375, True)


def test_failed_algorithm_sets_the_exit_status_and_keeps_other_results(classroom, run, monkeypatch, tmp_path):
    with install_stub_algorithms(monkeypatch, tmp_path / "site"):
        result = run("evaluate -a broken,baseline")
    assert (result.status, "baseline" in result.out, "broken failed. KeyError" in result.err) == (
        1,
        True,
        True,
    )


def test_compare_movie_algorithms(classroom, run_json, run):
    assert list(run_json("compare 1 -a best,popular")["lists"]) == ["best", "popular"]
    assert "Rank and score" in run("compare 1 -a best,popular --ranks").out
    agreement = run_json("compare -a best,popular")
    assert len(agreement["same"]) + len(agreement["different"]) == 6


def test_graph_experiments_need_no_library(run_json, run):
    assert len(run_json("compare --graph romeo-and-juliet")["same"]) == 5
    assert "● Capulet" in run("compare mercutio --graph romeo-and-juliet").out
    assert run_json("evaluate --protocol removal --trials 0")["results"][0]["discards"] == 3
    assert "no library" in run("evaluate").err


def test_repeated_sweep_forms_a_grid(classroom, run_json):
    results = run_json("evaluate -a serendipity --folds 2 --sweep neighbours=1,2 --sweep seed=3,4")["results"]
    settings = [(result["settings"]["neighbours"], result["settings"]["seed"]) for result in results]
    assert settings == [(1, 3), (1, 4), (2, 3), (2, 4)]


def test_ineffective_option_is_reported(classroom, run):
    assert "--ranks needs a USER" in run("compare --ranks").err
    assert "USER or --people" in run("compare 1 --people 2").err
    assert "Not sorted: this run has no rmse" in run("evaluate -a popular --sort rmse").out
