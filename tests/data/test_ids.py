"""The normalisation of ids, and the detection of missing and rounded ids."""

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.data.io import ids
from recarena.data.loading import load_given


@pytest.mark.parametrize("twelve", ["12.0", "12.00", "12.000000", "12,0"])
def test_integer_written_as_float_is_same_id(save, twelve):
    data = recarena.load(save(f"user;item\n12;a\n{twelve};b\n7;a\nTotal;\n"))
    assert data.interactions["user"].tolist() == ["12", "12", "7"]


@pytest.mark.parametrize("items", [["1", "1.0", "1.0-beta"], ["1", "1.000", "01", "1.1", "1.10"]])
def test_other_numeric_spellings_stay_distinct(save, items):
    data = recarena.load(save("user,item\n" + "".join(f"u,{item}\n" for item in items)))
    assert data.item_ids.tolist() == items


@pytest.mark.parametrize(("train_suffix", "side_suffix"), [("", ".0"), (".0", ""), (".0", ".0")])
@pytest.mark.parametrize("second_user", ["7", "guest"])
def test_secondary_files_match_either_id_spelling(save, train_suffix, side_suffix, second_user):
    train = save(f"user,item\n12{train_suffix},a\n{second_user},b\n")
    users = save(f"user,club\n12{side_suffix},red\n13{side_suffix},blue\n", "users.csv")
    data = recarena.load(train, users=users)
    assert data.user_table.frame.loc[data.user_ids[0], "club"] == "red"
    split_data = load_given(train, save(f"user,item\n12{side_suffix},b\n", "test.csv"))
    assert split_data.rows.users.tolist() == [0, 1, 0]


@pytest.mark.parametrize("copies", [1, 100], ids=["few", "many"])
def test_find_ids_matches_numeric_spellings(copies):
    def find_indices(known_ids, values):
        return ids.find_ids(pd.Index(known_ids), values * copies).tolist()[: len(values)]

    twelves = [12, 12.0, np.float32(12), "12", " 12.0"]
    assert find_indices(["a", "12"], twelves) == find_indices(["a", "12.0"], twelves) == [1] * 5
    assert find_indices(["12", "12.0"], twelves) == [0, 0, 0, 0, 1]
    assert find_indices(["012", "a.0", "1"], [12, "a", None, "1.000", 1.5, "012"]) == [-1] * 5 + [0]
    assert find_indices([str(2**63 + 1)], [2**63 + 1, 2**63, 0.5]) == [0, -1, -1]
    assert find_indices(["a"], []) == []


@pytest.mark.parametrize("token", ["NA", "nan", "None", "N/A", "NULL", "\\N"])
@pytest.mark.parametrize("users", ["1 2 3 4", "u1 u2 u3 a9f0", "ann bo cy di"])
def test_missing_marker_is_not_read_as_user_id(save, token, users):
    user_cells = [*users.split() * 2, *[token] * 9]
    data = recarena.load(
        save("user,item\n" + "".join(f"{u},x{n}\n" for n, u in enumerate(user_cells)))
    )
    assert data.user_ids.tolist() == users.split()
    assert [(step.reason, step.rows) for step in data.dropped] == [("no user", 9)]


def test_rare_missing_marker_among_names_is_an_id(save):
    data = recarena.load(save("user,item\nAnn,NA\nNan,ZA\nBo,BW\n"))
    assert (data.user_ids[1], data.item_ids[0], data.dropped) == ("Nan", "NA", ())


@pytest.mark.parametrize("rounded", ["9.78E+12", "9,78031E+12", "1.2345678901234568e+18"])
def test_rounded_ids_are_not_merged(save, rounded):
    rows = "user;item\n" + f"1;{rounded}\n2;{rounded}\n"
    data = recarena.load(save(rows + "".join(f"3;{n}\n" for n in range(50))))
    assert (len(data.item_ids), data.dropped[0].rows) == (50, 2)
    with pytest.raises(recarena.InputError, match=r"line 2: .*rounded.*again as text"):
        recarena.load(save(rows + "3;4\n"))


def test_ids_too_large_for_their_floats_are_refused():
    frame = pd.DataFrame({"user": [2**60 + 1, 2**60 + 2, None], "item": [1, 2, 3]})
    with pytest.raises(recarena.InputError, match="a rounded user id"):
        recarena.load(frame)
