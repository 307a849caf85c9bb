import codecs
import json

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.bundle import DEFAULT_BUNDLE, FRAME_GRAPH, HEAD_GRAPH, MANIFEST, WEIGHTS, Bundle, Manifest, checksum
from gaitway_models.errors import GaitwayError
from gaitway_models.runtime import Encoder
from tests.networks.bundles import random_sequence


def edit_manifest(folder, **changes):
    (folder / MANIFEST).write_text(json.dumps(json.loads((folder / MANIFEST).read_text()) | changes))


def replace_graph(folder, data):
    """As the maker of a bundle could: with a checksum that matches."""
    (folder / HEAD_GRAPH).write_bytes(data)
    checksums = json.loads((folder / MANIFEST).read_text())["checksums"]
    edit_manifest(folder, checksums=checksums | {HEAD_GRAPH: checksum(folder / HEAD_GRAPH)})


def assert_refused(folder, cause):
    with pytest.raises(GaitwayError, match=f"bad_bundle.*{cause}"):
        Bundle.open(folder)


def test_a_copy_is_the_same_bundle(bundle, copied):
    (copied / ".DS_Store").write_bytes(b"\0")
    (copied / MANIFEST).write_bytes(codecs.BOM_UTF8 + (copied / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    opened = Bundle.open(str(copied))
    assert (opened.id, opened.manifest) == (bundle.id, bundle.manifest)
    assert opened.manifest.training_subjects == ("a", "b")


def test_default_names_the_shipped_bundle_unless_the_user_has_one(bundle, copied, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("working"))
    assert Bundle.open("default").path == DEFAULT_BUNDLE
    copied.rename("default")
    assert Bundle.open("default").id == bundle.id


def test_ids_never_change(tmp_path):
    """Galleries name their bundle by its id."""
    manifest = Manifest(
        network="mhrgait",
        config={},
        inputs={"modalities": ["mhr"], "fps": 25, "pose_source": "reference"},
        distance={"metric": "euclidean", "part_weights": [0.5, 0.5]},
        part_groups=("body", "hands"),
        width=256,
        poolings=("max",),
        context=4,
        checksums=dict.fromkeys((WEIGHTS, FRAME_GRAPH, HEAD_GRAPH), "0" * 64),
    )
    assert Bundle(tmp_path, manifest).id == "d665c938a739fc1670912734a5c406a1"


@pytest.mark.parametrize("name", [WEIGHTS, FRAME_GRAPH, HEAD_GRAPH])
def test_a_changed_missing_or_linked_file_is_refused(bundle, copied, name):
    (copied / name).write_bytes((copied / name).read_bytes()[:-1])
    assert_refused(copied, f"{name} does not match")
    (copied / name).unlink()
    assert_refused(copied, f"has no {name}")
    (copied / name).symlink_to(bundle.path / name)
    assert_refused(copied, "is a link")


def test_what_is_no_bundle_is_named(tmp_path, copied):
    assert_refused(tmp_path / "absent", "not a bundle")
    assert_refused(copied / WEIGHTS, "not a bundle")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2, "new": 1}, "Upgrade Gaitway"),
        ({"checksums": {}}, "checksums must name"),
        ({"part_groups": ["body"]}, "one length"),
        ({"width": 10**6}, "at most"),
        ({"context": -1}, "at context"),
        ({"colour": "red"}, "at colour"),
    ],
)
def test_a_bad_manifest_is_named(copied, changes, cause):
    edit_manifest(copied, **changes)
    assert_refused(copied, cause)


def test_a_manifest_names_no_file_outside(bundle, copied):
    (copied.parent / "other").write_bytes(b"other")
    edit_manifest(copied, checksums=bundle.manifest.checksums | {"../other": checksum(copied.parent / "other")})
    assert_refused(copied, "no foreign file")


def test_any_manifest_gives_a_clear_error(copied):
    @given(st.binary(max_size=40) | st.sampled_from([b"[" * 10_000, b"null", "{}".encode("utf-16")]))
    def check(data):
        (copied / MANIFEST).write_bytes(data)
        assert_refused(copied, MANIFEST)

    check()


@pytest.mark.parametrize("nested", [False, True])
def test_a_graph_reads_no_other_file(copied, nested):
    (copied.parent / "other").write_bytes(bytes(4))
    tensor = onnx.helper.make_tensor("read", onnx.TensorProto.FLOAT, [1], bytes(4), raw=True)
    onnx.external_data_helper.set_external_data(tensor, "../other")
    graph = onnx.helper.make_graph([], "graph", [], [], [tensor])
    if nested:
        inner = onnx.helper.make_graph([onnx.helper.make_node("Constant", [], ["x"], value=tensor)], "inner", [], [])
        graph = onnx.helper.make_graph([onnx.helper.make_node("If", [], [], then_branch=inner)], "graph", [], [])
    replace_graph(copied, onnx.helper.make_model(graph).SerializeToString())
    assert_refused(copied, "reads a file other than")


@pytest.mark.parametrize(("operator", "domain"), [("EPContext", "com.microsoft"), ("Loop", "")])
def test_a_graph_holds_only_standard_operators_that_end(copied, operator, domain):
    graph = onnx.helper.make_graph([onnx.helper.make_node(operator, [], [], domain=domain)], "graph", [], [])
    replace_graph(copied, onnx.helper.make_model(graph).SerializeToString())
    assert_refused(copied, operator)


def test_a_broken_graph_is_named(copied):
    replace_graph(copied, b"\xff\xff")
    assert_refused(copied, "not an ONNX graph")
    replace_graph(copied, b"")
    with pytest.raises(GaitwayError, match=r"bad_bundle.*cannot be loaded"):
        Encoder(Bundle.open(copied))


@pytest.mark.parametrize("changes", [{"width": 17}, {"poolings": ["max"]}])
def test_a_manifest_that_misdescribes_its_graph_gives_no_descriptor(copied, changes):
    edit_manifest(copied, **changes)
    with pytest.raises(GaitwayError, match=r"bad_bundle.*manifest's"):
        Encoder(Bundle.open(copied)).encode(random_sequence())


def test_serving_imports_nothing_that_the_manifest_names(bundle, copied, tmp_path, monkeypatch):
    (tmp_path / "named_in_manifest.py").write_text("raise AssertionError")
    monkeypatch.syspath_prepend(tmp_path)
    edit_manifest(copied, network="named_in_manifest:Network")
    assert (Encoder(Bundle.open(copied)).encode(random_sequence()) == Encoder(bundle).encode(random_sequence())).all()
