import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from recarena_adapters import Pairs
from recarena_adapters._runtime.serialization import hash_value, map_file, pack, unpack, write_file

ARRAYS = arrays.arrays(st.sampled_from(["?", "i4", "f4", "f8"]), arrays.array_shapes(min_side=0))


@given(ARRAYS, ARRAYS, st.text())
def test_pack_unpack_round_trip(first, second, text):
    value = {"text": text, "pairs": Pairs(first.T, second)}
    unpacked = unpack(bytearray(b"".join(pack(value))))
    assert unpacked["text"] == text
    np.testing.assert_array_equal(unpacked["pairs"].users, first.T, strict=True)
    np.testing.assert_array_equal(unpacked["pairs"].items, second, strict=True)


def test_map_file_is_copy_on_write(tmp_path):
    write_file(tmp_path / "shared", np.arange(5))
    map_file(tmp_path / "shared")[:] = 0
    assert map_file(tmp_path / "shared").tolist() == [0, 1, 2, 3, 4]


def test_digest_differs_by_dtype_shape_or_content():
    zeros = np.zeros(4, np.int32)
    values = [zeros, zeros.view(np.float32), zeros.reshape(2, 2), zeros + 1, [zeros[:2], zeros[2:]]]
    assert len(set(map(hash_value, values))) == len(values)
    assert hash_value(zeros) == hash_value(zeros.copy())
