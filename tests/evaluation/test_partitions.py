import contextlib
import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.labelled import Labels
from gaitway_models.evaluation.protocols import ALL, plan_for

LABELS = Labels.of(product(["007", "008"], ["coat", "plain"], ["000", "090"]))
GOOD = {"TRAIN_SET": ["001"], "TEST_SET": ["007", "008"], "PROBE_SET": ["007-coat-000"]}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    path = tmp_path_factory.mktemp("partitions") / "partition"

    def make(protocol, content, trained_on=()):
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return plan_for(protocol, LABELS, path, trained_on)

    return make


def roles(plan):
    probes, gallery = plan.conditions[ALL]
    return "".join(np.where(probes, "p", np.where(gallery, "g", "-")))


def test_only_test_subjects_take_part(plan):
    assert roles(plan("gait3d", "\ufeff" + json.dumps(GOOD | {"TEST_SET": ["007"]}), ["008"])) == "pggg----"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD | {"TEST_SET": ["007", "010", "009"]}, "missing from the data: 009, 010."),
        (GOOD | {"TRAIN_SET": ["008"]}, "in both TRAIN_SET and TEST_SET: 008."),
        (GOOD | {"PROBE_SET": ["007-bag-000"]}, "PROBE_SET are missing from the test subjects: 007-bag-000."),
        (GOOD | {"PROBE_SET": []}, "needs the partition's PROBE_SET"),
        (GOOD | {"TEST_SET": []}, "names nobody"),
        (GOOD | {"TEST_SET": [7, 8]}, "names in quotes"),
        ('{"TEST_SET": ["007"], "TEST_SET": ["008"]}', "given twice"),
        ('{"TEST_SET":\n["007",]}', "line 2"),
        ("[" * 100_000, "more than lists of names"),
        (["007"], "must be a JSON object"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_partition_is_refused(plan, content, message):
    with pytest.raises(GaitwayError) as refusal:
        plan("gait3d", content)
    assert message in refusal.value.detail


@pytest.mark.parametrize(("protocol", "content"), [("gait3d", GOOD), ("custom", "role,view\ngallery,000\nprobe,090")])
def test_training_subjects_are_refused_by_name(plan, protocol, content):
    with pytest.raises(GaitwayError, match=r"trained on these test subjects: 008\.") as refusal:
        plan(protocol, content, ["001", "008"])
    assert refusal.value.context == {"names": ["008"]}


def test_a_whole_dataset_is_cut_to_its_standard_test_subjects():
    types = ["nm-01", "nm-05", "bg-01", "cl-01"]
    labels = Labels.of(product([f"{number:03}" for number in range(1, 125)], types, ["000", "090"]))
    narrowed = plan_for("casia-b", labels, None, [f"{number:03}" for number in range(1, 75)]).narrowed()
    assert (min(narrowed.labels.subjects), len(narrowed.labels), narrowed.notes) == ("075", 400, [])


def test_a_protocol_that_does_not_fit_the_data_says_why(plan):
    everybody = Labels.of((str(number), "00-nm", "000") for number in range(1050))
    for protocol in ("gait3d", "ccgr-mini", "sustech1k", "custom"):
        with pytest.raises(GaitwayError, match="needs --partition"):
            plan_for(protocol, everybody)
    with pytest.raises(GaitwayError, match="no probes for ccpg's condition CL. Its conditions: coat, plain"):  # noqa: RUF043
        plan("ccpg", GOOD)


@pytest.mark.parametrize(
    "content",
    [
        "role,condition\ngallery,plain\nprobe,coat",
        "Split;Subject;Type;View\nQuery;*;*;*\nGallery;*;plain;*",
        "sequence,role,notes\n*/coat/*,probe,\n007/plain/*,gallery,\nD:\\set\\008\\plain\\000.npz,gallery,\n008/plain/090,gallery,x",
    ],
)
def test_ways_to_name_the_same_roles(plan, content):
    assert roles(plan("custom", content)) == "ppggppgg"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("role,subject\ngallery,008\nprobe,7", "7/*/* (line 3). A spreadsheet may have turned 007 into 7"),
        ("role,subject,view\ngallery,007,*\nprobe,*,090", "Line 3: 007/coat/090 has the other role on line 2"),
        ("role,subject,view\ngallery,007,000\nprobe,,090", "Line 3: subject is empty"),
        ("role,subject,veiw\ngallery,007,000\nprobe,008,090", "'veiw' is not known"),
        ("role,view\ntrain,000", "Line 2: role is 'train'"),
        ("role,view\ngallery,000", "No sequence has the role probe"),
        ("role,sequence\ngallery,007", "Line 2: sequence is '007'"),
        ("role\ngallery", "the header needs subject"),
    ],
)
def test_a_faulty_csv_is_refused(plan, content, message):
    with pytest.raises(GaitwayError) as refusal:
        plan("custom", content)
    assert message in refusal.value.detail


@given(st.lists(st.tuples(*map(st.sampled_from, [["gallery", "probe"], ["007", "*"], ["coat", "*"], ["090", "*"]]))))
def test_the_order_of_rows_does_not_matter(plan, rows):
    def outcome(rows):
        with contextlib.suppress(GaitwayError):
            return roles(plan("custom", "\n".join(["role,subject,condition,view", *map(",".join, rows)])))

    assert outcome(rows) == outcome(reversed(rows))
