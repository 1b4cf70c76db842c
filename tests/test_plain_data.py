"""The two things that cross the wall: values, and the score line."""

import contextlib
import copy
import io
import struct

import numpy as np
import pytest
from goalrun.sandbox.inside import sharing, wire
from goalrun.scoring.score_line import BadScoreLineError, DeclaredFailureError, parse_score_line
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support.fuzz import fuzz

ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
VALUES = st.recursive(
    ATOMS | st.complex_numbers() | st.lists(st.floats()) | st.lists(st.integers()),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=12,
)


def across(value):
    return wire.receive(io.BytesIO(wire.encode(value)))


@fuzz(100, VALUES)
def test_plain_values_arrive_as_they_left(value):
    assert repr(across(value)) == repr(value)


@fuzz(
    100,
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
)
def test_arrays_arrive_alone_or_in_lists_with_their_type_and_shape(array):
    for sent, arrived in [(array.T, across(array.T)), *((array, it) for it in across([array] * 4))]:
        assert (arrived.dtype, arrived.shape, arrived.tobytes()) == (
            sent.dtype,
            sent.shape,
            sent.tobytes(),
        )
        assert arrived.flags.writeable


def test_scalars_sets_and_ragged_lists_cross():
    assert type(across(np.float32(2))) is np.float32 and across({1, 2}) == {1, 2}
    ragged = [np.arange(n) for n in range(5)]
    assert [it.tolist() for it in across(ragged)] == [it.tolist() for it in ragged]


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    "value",
    [
        print,
        iter([]),
        np.array([print]),
        np.ma.masked_array([1], [True]),
        nested(99),
        np.broadcast_to(0.0, 2**30),
    ],
    ids=["function", "lazy", "objects", "masked", "deep", "huge"],
)
def test_anything_else_is_refused(value):
    with pytest.raises(wire.WireError):
        wire.encode(value)


@fuzz(500, st.lists(st.tuples(st.integers(4, 200), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_message_is_refused_or_is_still_plain_data(damage):
    message = bytearray(
        wire.encode({"a": [np.ones(2)] * 4, (1, "b"): [np.int8(1), {2.5}, [1, 2, 3, 4]]})
    )
    for place, byte in damage:
        message[max(4, place % len(message))] = byte
    assert_plain_or_refused(bytes(message[4:]))


def received(body):
    return wire.receive(io.BytesIO(struct.pack("<I", len(body)) + body))


def assert_plain_or_refused(body):
    with contextlib.suppress(wire.WireError):
        value = received(body)
        assert len(wire.encode(across(value))) == len(wire.encode(value)) <= 2 * len(body) + 32
        assert repr(value.ravel().tolist() if isinstance(value, np.ndarray) else type(value))


def counted(tag, body, count=None):
    return tag + struct.pack("<I", len(body) if count is None else count) + body


def array(dtype, shape, data, tag=b"a"):
    return counted(tag, dtype) + struct.pack(f"<I{len(shape)}I", len(shape), *shape) + data


def vectors(lengths, joined):
    return counted(b"V", struct.pack(f"<{len(lengths)}q", *lengths)) + joined


DTYPES = (
    b"<f8 |b1 >i8 <U1 >U2 |U1 |S8 |S0 <U0 <M8[0s] <m8[9D] <M8 |O |V8 <i3 <f16 <c8 <U99999999999"
)
ARRAY = st.builds(
    array,
    st.sampled_from(DTYPES.split()),
    st.lists(st.sampled_from([0, 1, 1, 2, 2**32 - 1]), max_size=3),
    st.sampled_from([b"", b"\0" * 8, b"\xff" * 4, b"\xff" * 8, b"\2"]),
    st.sampled_from([b"a", b"a", b"g"]),
)
# Built as messages are, since random bytes seldom get past the first tag.
MESSAGE = st.recursive(
    ARRAY
    | st.just(b"N")
    | st.builds(vectors, st.lists(st.integers(-2, 2), max_size=4), ARRAY)
    | st.builds(
        counted, st.sampled_from([b"s", b"b", b"I", b"D", b"Q", b"?"]), st.binary(max_size=16)
    ),
    lambda inner: st.builds(
        lambda tag, items: counted(tag, b"".join(items), len(items)),
        st.sampled_from([b"l", b"t", b"e", b"z", b"d"]),
        st.lists(inner, max_size=4),
    ),
    max_leaves=5,
)


@fuzz(200, MESSAGE)
def test_a_made_up_message_is_refused_or_is_plain_data(body):
    assert_plain_or_refused(body)


@pytest.mark.parametrize(
    ("body", "honest"),
    [
        (b"l\xff\xff\xff\xff", b"l\0\0\0\0"),
        (b"l\1\0\0\0" * 9999, b"l\1\0\0\0N"),
        (array(b"|O", [], b"x" * 8), array(b"<f8", [], b"x" * 8)),
        (array(b"<U1", [1], b"\xff" * 4), array(b"<U1", [1], b"a\0\0\0")),
        (array(b"<M8[0s]", [1], b"x" * 8), array(b"<M8[1s]", [1], b"x" * 8)),
        (
            vectors([2, -2, 2], array(b"|u1", [2], b"ab")),
            vectors([2, 0], array(b"|u1", [2], b"ab")),
        ),
        (b"d\1\0\0\0N", b"d\2\0\0\0NN"),
    ],
    ids=["count", "depth", "objects", "not Unicode", "no unit", "overlapping", "half a pair"],
)
def test_a_hostile_message_is_refused(body, honest):
    with pytest.raises(wire.WireError):
        received(body)
    assert received(honest) is not None


def test_the_score_line_is_found_among_logs():
    printed = (
        b'warming up\n{"step": 1}\r\n{"composite": 1, "cases": [1, 0], "other": 2}\r\n\xff done\n'
    )
    score = parse_score_line(printed)
    assert (score.composite, score.cases, score.failing_count) == (1, {"0": 1, "1": 0}, None)
    with pytest.raises(DeclaredFailureError, match="too big"):
        parse_score_line(b'{"failure": "too big"}')


@pytest.mark.parametrize(
    "printed",
    [
        "",
        '{"composite": NaN}',
        '{"composite": 1e999}',
        '{"composite": ' + "9" * 400 + "}",
        '{"composite": 1, "cases": [1e200]}',
        '{"score": ' + "9" * 400 + "}",
        '{"composite": true}',
        '{"composite": "1"}',
        '{"composite": 1, "categories": {"a": -Infinity}}',
        '{"composite": 1, "categories": [1]}',
        '{"composite": 1, "categories": {"\\u001b": 1}}',
        '{"composite": 1, "failingCount": -1}',
        '{"composite": 1, "failingCount": 0.5}',
        '{"composite": 0}\n{"composite": 1}',
    ],
)
def test_a_bad_score_line_is_never_a_number(printed):
    with pytest.raises(BadScoreLineError):
        parse_score_line(printed.encode())


def test_a_case_may_be_true_or_false():
    assert parse_score_line(b'{"composite": 0.5, "cases": [true, false]}').cases == {"0": 1, "1": 0}


def _renumber(rows, into):
    rows[0].append(9)
    into["all"] = rows


@pytest.mark.parametrize(
    "function",
    [
        lambda rows, into: rows,
        lambda rows, into: list(rows),
        lambda rows, into: copy.deepcopy(rows),
        lambda rows, into: {"pair": (rows.pop(), 1)},
        lambda rows, into: rows.reverse(),
        lambda rows, into: into["array"].fill(2),
        _renumber,
        lambda rows, into: [[0]] * 2,
        lambda rows, into: [it.append(1) for it in rows],
    ],
)
def test_a_watched_call_shares_and_changes_just_what_a_plain_one_does(function):
    def crossed(value):
        return wire.receive(io.BytesIO(wire.encode(value)))

    def through_the_wall(*arguments):
        parts = sharing.Parts()
        watch = sharing.Watch(*crossed((arguments, parts.links_in(arguments))))
        return parts.carry_over(*crossed(watch.report(function(*watch.arguments))))

    def seen_after(call):
        first, last, array = [1], [1], np.zeros(2)
        result = call(rows := [first, first, last], into := {"array": array})
        for at, part in enumerate([first, last, rows, result[0] if type(result) is list else None]):
            if part is not None:
                part.append(f"later {at}")
        return repr((result, rows, first, last, into, array))

    assert seen_after(through_the_wall) == seen_after(function)
