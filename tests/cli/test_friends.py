"""The `friends` commands."""

import pytest


def test_classic_experiments_default_to_the_bundled_graph(run_json, run):
    agreement = run_json("friends compare")
    assert (len(agreement["same"]), len(agreement["different"])) == (5, 6)
    ranks = [row["mean_rank"] for row in run_json("friends evaluate")["results"]]
    assert ranks == pytest.approx([39 / 14, 33 / 14])
    assert "1/4 Escalus + 1/3 Paris" in run("friends suggest mercutio").out
    assert run("friends chain Nurse Paris").out == "Nurse → Juliet → Capulet → Paris\n"


def test_graph_file_can_be_queried_stored_edited_and_deleted(run_json, run, tmp_path):
    (tmp_path / "club.csv").write_text("1,2\n2,3\n3,3\n")
    assert [row["person"] for row in run_json("friends suggest 1 -g club.csv")["suggestions"]] == [3]
    assert "Dropped 1 loop" in run("friends load club.csv").out
    run_json("friends add 1 3 -g club")
    assert "know nobody" in run("friends suggest 1 -g club").out
    assert run_json("friends evaluate -g club")["results"][0]["trials"] == 100
    run_json("friends undo -g club")
    run_json("friends remove 1 2 -g club")
    assert run_json("friends graphs")[-1]["friendships"] == 1
    assert run("friends delete club", "n\n").status != 0
    assert run_json("friends delete club --yes") == {"deleted": "club"}


def test_errors_name_their_cause(run, tmp_path):
    (tmp_path / "bad.txt").write_text("1 2\n2 3\n4\n")
    for command_line, cause in [
        ("suggest Mercuzio", "Nearest: Mercutio"),
        ("compare -g bad.txt", "line 3"),
        ("compare -g romeo-and-julet", "Did you mean 'romeo-and-juliet'"),
        ("evaluate --all --trials 3", "not both"),
    ]:
        result = run(f"friends {command_line} --json")
        assert (result.status != 0, result.out) == (True, "")
        assert cause in result.err
