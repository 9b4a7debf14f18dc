"""The geometry of the gallery and of seeded random models, checked without the layout's own tests."""

import runpy
from functools import cache
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest

import semkit
from semkit.diagram.content import PATHS, Kind

GALLERY_FOLDER = Path(__file__).parents[1] / "docs" / "gallery"
GALLERY = runpy.run_path(str(GALLERY_FOLDER / "make.py"))["GALLERY"]
DIRECTIONS = ("right", "down", "left", "up")


@cache
def gallery(name):
    return GALLERY[name]()


def points_on(curve):
    t = np.linspace(0, 1, 600)
    pieces = [curve[i : i + 4] for i in range(0, len(curve) - 1, 3)]
    return np.concatenate(
        [
            (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d
            for a, b, c, d in pieces
        ]
    )


def radius(node, points):
    """Below 1 inside the node's shape, 1 on its rim."""
    offset = np.asarray(points) - node.box.centre
    w, h = node.box.half.real, node.box.half.imag
    x, y = np.abs(offset.real), np.abs(offset.imag)
    return {
        "ellipse": np.hypot(x / w, y / h),
        "rectangle": np.maximum(x / w, y / h),
        "hexagon": np.maximum((x + y / 2) / w, y / h),
        "triangle": np.maximum(2 * x / w - offset.imag / h, offset.imag / h),
    }[node.shape]


def touch(a, b):
    apart, needed = a.centre - b.centre, a.half + b.half
    return abs(apart.real) <= needed.real and abs(apart.imag) <= needed.imag


def faults(diagram):
    """Every breach of the rules that hold for any model."""
    scene = diagram.scene
    things = [(f"node {n.name}", n.box) for n in scene.nodes]
    things += [(f"text {t.text}", t.box) for t in (*scene.labels, *scene.notes)]
    found = [f"{a} touches {b}" for (a, x), (b, y) in combinations(things, 2) if touch(x, y)]
    corners = [corner for _, box in things for corner in (box.low, box.high)]
    for panel in scene.panels:
        nodes = {node.name: node for node in panel.nodes}
        for edge in panel.edges:
            link, points = edge.link, points_on(edge.curve)
            name = f"{link.kind.value} {link.source}, {link.target}"
            corners += list(points[::20])
            found += [f"{name} crosses {n.name or 1}" for n in panel.nodes if radius(n, points).min() < 0.97]
            if (edge.label.text if edge.label else "") != link.text:
                found.append(f"{name} lacks its label")
            ends = {link.target: points[-1]} | ({link.source: points[0]} if link.kind in PATHS else {})
            for end, point in ends.items():
                if link.kind is not Kind.COVARIANCE and abs(radius(nodes[end], point) - 1) > 1e-6:
                    found.append(f"{name} misses {end}")
    if not all(0 < p.real < scene.size.real and 0 < p.imag < scene.size.imag for p in corners):
        found.append("something is off the page")
    return found


def random_model(seed):
    """Factors, composites and covariates, with loops, cross-loadings and covariances anywhere."""
    random = np.random.default_rng(seed)

    def some(names, most):
        return list(random.permutation(names)[: random.integers(0, most + 1)])

    def pairs(names, most):
        return [
            random.choice(names, 2, replace=False)
            for _ in range(random.integers(most + 1) * (len(names) > 1))
        ]

    factors = {f"f{i}": [f"y{i}{j}" for j in range(random.integers(1, 6))] for i in range(random.integers(5))}
    items = [item for names in factors.values() for item in names]
    core = [*factors, *(f"x{i}" + "_long" * random.integers(3) for i in range(random.integers(2, 5)))]
    stated = {(f, item): "=~" for f, names in factors.items() for item in names}
    stated |= {(f, item): "=~" for f in some(list(factors), 1) for item in some(items, 2)}
    if len(factors) > 1 and random.random() < 0.4:
        stated |= {("g", name): "=~" for name in (items if random.random() < 0.5 else factors)}
    for outcome, cause in [core[-2:], *pairs(core, 7), *pairs(core + items, 2)]:
        if stated.get((cause, outcome)) != "=~":
            stated.setdefault((outcome, cause), "~")
    covariances = {tuple(sorted(pair)) for pair in (*pairs(items, 4), *pairs(core + items, 2))}
    rows = [(a, op, b) for (a, b), op in stated.items()] + [(a, "~~", b) for a, b in sorted(covariances)]
    rows += [
        (name, "~~", name)
        for name in sorted({n for pair in stated for n in pair})
        if (name, name) not in stated
    ]
    rows += [(name, "~", "1") for name in some(sorted({b for _, b in stated}), 2)]
    if random.random() < 0.15:
        rows += [("c", "<~", "w1"), ("c", "<~", "w2"), (core[0], "~", "c")]
    return "\n".join(f"{a} {op} {random.normal():.2f}*{b}" for a, op, b in rows)


@pytest.mark.parametrize("name", GALLERY)
def test_gallery_has_no_faults(name):
    assert faults(gallery(name)) == []


@pytest.mark.parametrize("name", GALLERY)
def test_gallery_labels_hide_no_other_line(name):
    for panel in gallery(name).scene.panels:
        lines = [(edge, points_on(edge.curve)) for edge in panel.edges]
        for edge in (edge for edge in panel.edges if edge.label):
            centre, half = edge.label.box
            for other, points in lines:
                # The box is padded by 3 points at the sides; the letters are what must stay clear.
                inside = (abs((points - centre).real) < half.real - 3) & (
                    abs((points - centre).imag) < half.imag - 1
                )
                assert other is edge or not inside.any(), (edge.link, other.link)


@pytest.mark.parametrize("name", GALLERY)
def test_gallery_is_stored_and_shown(name):
    assert (GALLERY_FOLDER / f"{name}.svg").exists()
    assert f"(gallery/{name}.svg)" in (GALLERY_FOLDER.parent / "diagrams.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("seed", range(40))
def test_random_models_have_no_faults(seed):
    options = {"direction": (None, *DIRECTIONS)[seed % 5], "font_size": (10, 7, 16)[seed % 3]}
    assert faults(semkit.Model(random_model(seed)).diagram(**options)) == []


@pytest.mark.parametrize("seed", range(100, 110))
def test_random_pins_hold_without_faults(seed):
    model = semkit.Model(random_model(seed))
    random = np.random.default_rng(seed)
    names = random.choice(list(model.graph), 2, replace=False).tolist()
    pin = {name: (int(random.integers(300)), 120 * i) for i, name in enumerate(names)}
    diagram = model.diagram(pin=pin)
    assert {name: diagram.positions[name] for name in pin} == pin
    assert faults(diagram) == []


def test_the_checks_notice_faults():
    diagram = semkit.Model("m ~ 2*x\ny ~ m + 3*x").diagram()
    (panel,) = diagram.scene.panels
    direct = next(edge for edge in panel.edges if edge.link.text == "3")
    nodes = [n.moved(direct.label.box.centre - n.box.centre) if n.name == "m" else n for n in panel.nodes]
    object.__setattr__(panel, "nodes", tuple(nodes))
    assert {"node m touches text 3", "regression x, y crosses m", "regression x, m misses m"} <= set(
        faults(diagram)
    )


def in_a_row(at, names, axis):
    """Whether the variables stand in line, evenly spaced and in this order along the axis."""
    steps = np.diff([at[name] for name in names], axis=0)
    return np.allclose(steps, steps[0], atol=0.02) and steps[0, axis] > 0 and steps[0, 1 - axis] == 0


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_flow_runs_one_way_and_rows_keep_their_order(direction):
    at = semkit.Model("f =~ c + a + b\ng =~ z + y + w\ng ~ f\nout ~ g").diagram(direction=direction).positions
    axis, sign = direction in ("down", "up"), 1 if direction in ("right", "down") else -1
    assert all(sign * (at[b][axis] - at[a][axis]) > 0 for a, b in pairwise(["f", "g", "out"]))
    assert in_a_row(at, "cab", 1 - axis)
    assert in_a_row(at, "zyw", int(axis))


def test_mediation_is_a_triangle():
    x, m, y = (gallery("mediation").positions[name] for name in ("cond", "pmi", "reaction"))
    assert x[1] == y[1] > m[1]
    assert m[0] == pytest.approx((x[0] + y[0]) / 2, abs=0.02)


def test_parallel_mediators_flank_the_direct_path():
    at = gallery("parallel_mediation").positions
    assert at["pmi"][1] < at["cond"][1] == at["reaction"][1] < at["import"][1]


def test_waves_run_left_to_right():
    assert in_a_row(gallery("growth").positions, ["t1", "t2", "t3", "t4"], 0)
    for series in "xy":
        assert in_a_row(gallery("cross_lagged").positions, [f"{series}{t}" for t in range(1, 5)], 0)


def test_a_general_factor_faces_the_specific_ones_across_the_items():
    at = gallery("bifactor").positions
    assert at["general"][1] < at["A2"][1] == at["E4"][1] < at["agreeable"][1] == at["reserved"][1]


def test_a_second_order_factor_stands_over_the_middle():
    at = gallery("second_order").positions
    assert at["g"][0] == at["textual"][0]
    assert at["g"][1] < at["visual"][1] == at["speed"][1] < at["x1"][1]
