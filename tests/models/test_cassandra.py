"""Reading and writing Cassandra's format."""

import numpy as np
import pytest

import thermo_mdp as tm
from hidden_reference import Dense, tiger

HEAD = (
    "discount: 0.9\nvalues: reward\nstates: dry wet\nactions: wait pump\nobservations: sun rain\n"
)
BODY = "T: wait\n0.8 0.2\n0.1 0.9\nT: pump : * : dry 1\nO: * identity\nR: * : wet : * : * -2\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8", **options):
        (tmp_path / "model.pomdp").write_bytes(text.encode(encoding))
        return tm.read_pomdp(tmp_path / "model.pomdp", **options)

    return from_text


def numbers(model):
    mdp = getattr(model, "mdp", model)
    arrays = [mdp.transition_matrix().toarray(), mdp.rewards, mdp.initial, [mdp.discount]]
    arrays += [model.emission_matrix().toarray()] if mdp is not model else []
    return pytest.approx(np.concatenate([np.ravel(each) for each in arrays]), abs=1e-14)


def assert_same(one, other):
    assert numbers(one).expected == numbers(other)
    for field in ("states", "actions", "observations", "horizon"):
        assert getattr(one, field, None) == getattr(other, field, None)


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace("\n", "\r"), "utf-8"),
        (lambda text: text.replace(" ", "\t").replace(":", " :"), "utf-8"),
        (lambda text: text.replace("\n", " # café: T: 1\n"), "cp1252"),
        (lambda text: text.replace(" : ", ":").replace("\n", " "), "utf-8"),
        (lambda text: text.replace(" ", "\n"), "utf-8"),
        (
            lambda text: (
                text.replace("T:", "t:")
                .replace("identity", "Identity")
                .replace("states", "STATES")
                .replace("reward", "Reward")
            ),
            "utf-8",
        ),
        (lambda text: text.replace("0.8 0.2", "8e-1 +.2").replace(": wet", ": 1"), "utf-8"),
        (lambda text: text.replace("reward", "cost").replace("-2", "2"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it(read, change, encoding):
    assert_same(read(change(HEAD + BODY), encoding), read(HEAD + BODY))


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start: 0 0 1", [0, 0, 1]),
        ("start:\n0.333333 0.333333 0.333333", [1 / 3] * 3),
        ("start: 1", [0, 1, 0]),
        ("start: R", [0, 1, 0]),
        ("start: T O", [0.5, 0, 0.5]),
        ("start include: 0 R", [0.5, 0.5, 0]),
        ("Start Exclude : T", [0, 0.5, 0.5]),
    ],
)
def test_starts_and_names_that_look_like_keywords(read, start, expected):
    model = read(
        f"discount: 0.5 states: T R\n O actions: 1\n{start}\n"
        "T: 0 identity T: 0 : R reset R: 0 : O : * 1"
    )
    assert (type(model), model.states) == (tm.MDP, ("T", "R", "O"))
    assert model.initial == pytest.approx(expected)
    assert model.transition_matrix().toarray()[1] == pytest.approx(expected)
    assert model.rewards.ravel().tolist() == [0, 0, 1]


def random_file(rng):
    """Entries of every form, applied in turn to dense arrays."""
    states, actions, sights = rng.integers(1, 4, 3)
    shapes = {
        "T": (actions, states, states),
        "O": (actions, states, sights),
        "R": (actions, states, states, sights),
    }
    tables = {key: np.zeros(shape) for key, shape in shapes.items()}
    lines = [f"discount: 0.5\nstates: {states}\nactions: {actions}\nobservations: {sights}"]

    def enter(key, fields, values, text=None):
        tables[key][tuple(slice(None) if each == "*" else each for each in fields)] = values
        text = text or " ".join(map(repr, np.ravel(values).tolist()))
        lines.append(f"{key}: {' : '.join(map(str, fields))}\n{text}")

    for key in rng.choice(list(shapes), 14):
        shape = shapes[key]
        fields = ["*" if rng.random() < 0.4 else int(rng.integers(size)) for size in shape]
        fields = fields[: rng.integers(1, len(shape) + 1)]
        rest = shape[len(fields) :]
        if key != "R" and rest and rng.random() < 0.3:
            enter(key, fields, 1 / shape[-1], "uniform")
        elif key == "T" and len(rest) == 2 and rng.random() < 0.5:
            enter(key, fields, np.eye(states), "identity")
        else:
            enter(key, fields, rng.random(rest) * (rng.random(rest) < 0.6) / shape[-1])
    for key in "TO":  # one cell makes up each row's sum, so that earlier entries show through
        for row in np.ndindex(shapes[key][:2]):
            column = int(rng.integers(shapes[key][2]))
            if (rest := np.delete(tables[key][row], column).sum()) > 1:
                enter(key, row, 1 / shapes[key][2], "uniform")
            else:
                enter(key, (*row, column), 1 - rest)
    return "\n".join(lines), tables


@pytest.mark.parametrize("seed", range(60))
def test_later_entries_overwrite_earlier_ones(read, seed):
    text, tables = random_file(np.random.default_rng(seed))
    rewards = np.einsum("asn,ano,asno->sa", *tables.values())
    assert_same(
        read(text),
        tm.POMDP(tables["T"], tables["O"], rewards=rewards, discount=0.5, layout="action-first"),
    )


@pytest.mark.parametrize("seed", range(150))
def test_a_damaged_file_loads_or_names_a_line(read, seed):
    rng = np.random.default_rng(seed)
    words = (HEAD + "start: 0.5 0.5\n" + BODY).replace("\n", " \n ").replace(":", " : ").split(" ")
    noise = [
        "",
        ":",
        "*",
        "T",
        "0",
        "7",
        "-1",
        "nan",
        "1e999",
        "uniform",
        "reset",
        "start",
        "²",
        "#",
    ]
    for place in rng.integers(8, len(words), 2):
        words[place] = rng.choice(noise)
    try:
        outcome = repr(read(" ".join(words[: rng.choice([len(words), rng.integers(len(words))])])))
    except tm.ModelError as error:
        outcome = str(error)
    assert outcome.startswith(("model.pomdp, line ", "POMDP(", "MDP("))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.1 0.9", "0.1 0.8", "line 6: .* action wait and state wet sum to 0.9"),
        ("0.1 0.9", "0.1", "line 6: .* needs 2 x 2 numbers, and has 3"),
        ("0.1 0.9", "0,1 0,9", "line 8: expected a number, not '0,1'. Write decimals"),
        ("0.1 0.9", "-0.1 1.1", "line 8: -0.1 is not a probability"),
        (": dry 1", ": damp 1", "line 9: 'damp' is not one of the states"),
        ("T: pump : * : dry 1\n", "", "action pump and state dry are missing"),
        ("values: reward", "value: reward", "line 2: 'value' is not a keyword"),
        ("values: reward", "values: profit", "line 2: .* reward or cost"),
        ("0.9\nvalues", "90\nvalues", "line 1: the discount"),
        ("dry wet", "dry dry", "line 3: .* distinct"),
        ("dry wet", "dry, wet", "line 3: .* spaces between"),
        ("dry wet", "-2", "line 3: .* whole number"),
        ("observations: sun rain", "", "line 10: 'O:' needs 'observations:'"),
        ("O: *", "states: 2\nO: *", "line 10: 'states:' must come before"),
        ("T: wait", "start: 0.5\nT: wait", "line 6: the start needs 2"),
        ("discount: 0.9", "discount: 1", "Pass horizon= or discount="),
    ],
)
def test_a_broken_file(read, old, new, cause):
    with pytest.raises(tm.ModelError, match=cause):
        read((HEAD + BODY).replace(old, new))


def test_an_empty_file_and_another_encoding(read):
    with pytest.raises(tm.ModelError, match=r"'states:' .* missing"):
        read("")
    with pytest.raises(tm.ModelError, match="Save the file as UTF-8"):
        read(HEAD + BODY, "utf-16")


def test_sizes(read):
    for header in ("states: 99999999999999999999 actions: 2", "states: 9000000 actions: 9000"):
        with pytest.raises(tm.TooLargeError, match="line 1"):
            read(f"discount: 0.9 {header}")
    large = "discount: 0.9 states: 100000 actions: 3 observations: 50000 T: * : * : * 0 "
    with pytest.raises(tm.TooLargeError, match="entries of T"):
        read(large + "T: * uniform")
    model = read(large + "T: * identity O: * : * : 7 1 R: * : * : * : * 1 R: 1 : * : * : 7 3")
    assert model.mdp.rewards.sum(axis=0).tolist() == [1e5, 3e5, 1e5]


@pytest.mark.parametrize(
    "model",
    [
        tiger(discount=0.95, states=["T", "é"]),
        Dense.random(0).model(horizon=7),
        Dense.random(1, 1, 1, 1).model(horizon=2, discount=0.5),
        tm.scenarios.garnet(20),
        tm.scenarios.chain().models[0],
    ],
)
def test_a_round_trip(tmp_path, model):
    tm.write_pomdp(model, tmp_path / "model.pomdp")
    assert_same(tm.read_pomdp(tmp_path / "model.pomdp"), model)


def test_what_the_format_cannot_hold_is_refused_before_writing(tmp_path):
    path, spaced = tmp_path / "model.pomdp", tiger(horizon=2, states=["left door", "right door"])
    path.write_text("mine")
    for model, cause in ((spaced, "labels=False"), (tm.scenarios.grid(3), "terminal states")):
        with pytest.raises(tm.ModelError, match=cause):
            tm.write_pomdp(model, path)
    assert path.read_text() == "mine"
    tm.write_pomdp(spaced, path, labels=False)
    assert tm.read_pomdp(path, horizon=5).horizon == 5


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ("values cost", {}, "line 4: 'values' needs a colon"),
        ("R: 0 : 0 : * 7", {}, "'0' is not one of the states"),
        ("", {"rewards": [0, 1]}, "does not take rewards="),
        ("observations: 2", {"terminal_states": [0]}, "does not take terminal_states="),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, lines, options, cause):
    sights = "O: * uniform" * ("observations" in lines)
    text = f"discount: 0.9\nstates: 1 2\nactions: go stay\n{lines}\nT: * identity\n{sights}"
    (path := tmp_path / "model.pomdp").write_text(text)
    with pytest.raises(tm.ModelError, match=cause):
        tm.read_pomdp(path, **options)


def test_a_horizon_comment_with_other_spacing(tmp_path):
    text = "#\tthermo_mdp horizon:\t3 \ndiscount: 0.9\nstates: 2\nactions: 1\nT: * identity"
    (path := tmp_path / "model.mdp").write_text(text)
    assert tm.read_pomdp(path).horizon == 3
